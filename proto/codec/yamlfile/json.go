package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/roost/roost/proto/codec"
)

var looksLikeJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// jsonReader gives JSON what YAML has: lines, and scalars whose field decides their type.
type jsonReader struct {
	*jsontext.Decoder
	text []byte
	// line is that of the byte at counted.
	line, counted int
}

func parseJSON(text []byte) ([]codec.Node, error) {
	r := jsonReader{Decoder: jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true)), text: text, line: 1}
	var roots []codec.Node
	for {
		root, err := r.value()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return nil, fmt.Errorf("line %d: it is not JSON: %w", r.lineAt(syntax.ByteOffset), syntax.Err)
		} else if errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
}

func (r *jsonReader) lineAt(offset int64) int {
	if end := min(int(offset), len(r.text)); end > r.counted {
		r.line, r.counted = r.line+bytes.Count(r.text[r.counted:end], []byte("\n")), end
	}
	return r.line
}

func (r *jsonReader) value() (codec.Node, error) {
	token, err := r.ReadToken()
	node := codec.Node{Line: r.lineAt(r.InputOffset())}
	switch {
	case err != nil:
		return node, err
	case r.StackDepth() > codec.MaxDepth:
		return node, fmt.Errorf("line %d: nested more than %d levels deep", node.Line, codec.MaxDepth)
	case token.Kind() == '{':
		node.Kind = codec.Object
		err = r.children(&node, '}')
	case token.Kind() == '[':
		node.Kind = codec.Array
		err = r.children(&node, ']')
	case token.Kind() != 'n':
		node.Kind, node.Text = codec.Plain, token.String()
	}
	return node, err
}

func (r *jsonReader) children(node *codec.Node, end jsontext.Kind) error {
	for r.PeekKind() != end {
		child, err := r.value()
		if key := child; err == nil && node.Kind == codec.Object {
			child, err = r.value()
			child.Key, child.Line = key.Text, key.Line
		}
		if err != nil {
			return err
		}
		node.Children = append(node.Children, child)
	}
	_, err := r.ReadToken()
	return err
}
