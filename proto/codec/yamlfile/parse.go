// Package yamlfile reads the YAML and JSON files that people write. It parses them into nodes
// that know their lines, so that an error can name the file and the line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/roost/roost/proto/codec"
)

// maxNodes bounds what aliases may expand to.
const maxNodes = 2_000_000

// ReadText returns a file's text as UTF-8, however it was saved.
func ReadText(file string, from io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", file, limit)
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return nil, fmt.Errorf("%s %w", file, err)
	}
	return text, nil
}

// Parse returns the documents of a file. Empty ones are left out, and a list stands for its items.
func Parse(text []byte) ([]codec.Node, error) {
	if start := bytes.TrimSpace(text); bytes.HasPrefix(start, []byte("//")) || bytes.HasPrefix(start, []byte("/*")) {
		return nil, errors.New("starts with a // or /* comment, which neither JSON nor YAML has; use #")
	}
	// Files that were joined with cat each keep their mark.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	roots, err := parseYAML(text)
	if err != nil && looksLikeJSON.Match(text) {
		// YAML takes most JSON, but neither every escape nor one value after another.
		roots, err = parseJSON(text)
	}
	if err != nil {
		return nil, err
	}
	var documents []codec.Node
	for _, root := range roots {
		if root.Kind == codec.Array {
			documents = append(documents, root.Children...)
		} else if root.Kind != codec.Null {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

func parseYAML(text []byte) ([]codec.Node, error) {
	var (
		roots []codec.Node
		c     converter
	)
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, explain(text, err)
		}
		for _, content := range document.Content {
			root, err := c.convert(content, 1)
			if err != nil {
				return nil, err
			}
			roots = append(roots, root)
		}
	}
}

type converter struct {
	nodes int
}

func (c *converter) convert(from *yaml.Node, depth int) (codec.Node, error) {
	node := codec.Node{Line: from.Line}
	if c.nodes++; c.nodes > maxNodes {
		return node, fmt.Errorf("line %d: the file expands to more than %d values", from.Line, maxNodes)
	}
	if depth > codec.MaxDepth {
		return node, fmt.Errorf("line %d: nested more than %d levels deep", from.Line, codec.MaxDepth)
	}
	switch {
	case from.Kind == yaml.AliasNode:
		return c.convert(from.Alias, depth+1)
	case strings.HasPrefix(from.Tag, "!") && !strings.HasPrefix(from.Tag, "!!"):
		// It is not quoted, since it may be a password.
		return node, fmt.Errorf("line %d: a tag means nothing here; put quotes around a value that starts with '!'", from.Line)
	case from.Kind == yaml.MappingNode:
		return c.mapping(from, depth)
	case from.Kind == yaml.SequenceNode:
		node.Kind = codec.Array
		for _, item := range from.Content {
			child, err := c.convert(item, depth+1)
			if err != nil {
				return node, err
			}
			node.Children = append(node.Children, child)
		}
	case from.ShortTag() != "!!null":
		// The text as written: 1.10 and 007 stay what they are in a string field.
		node.Kind, node.Text = codec.Plain, from.Value
	}
	return node, nil
}

func (c *converter) mapping(from *yaml.Node, depth int) (codec.Node, error) {
	node := codec.Node{Kind: codec.Object, Line: from.Line}
	var merged []codec.Node
	for pair := range slices.Chunk(from.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.AliasNode {
			key = &yaml.Node{Kind: key.Alias.Kind, Value: key.Alias.Value, Line: key.Line}
		}
		child, err := c.convert(pair[1], depth+1)
		switch {
		case err != nil:
			return node, err
		case key.Kind != yaml.ScalarNode:
			return node, fmt.Errorf("line %d: a key must be plain text; put quotes around a value that starts with {{", key.Line)
		case key.ShortTag() != "!!merge":
			child.Key, child.Line = key.Value, key.Line
			node.Children = append(node.Children, child)
		case child.Kind == codec.Array:
			merged = append(merged, child.Children...)
		default:
			merged = append(merged, child)
		}
	}
	// The mapping's own keys win over merged ones, and earlier merges over later.
	if len(merged) == 0 {
		return node, nil
	}
	taken := map[string]bool{}
	for _, own := range node.Children {
		taken[own.Key] = true
	}
	for _, source := range merged {
		if source.Kind != codec.Object {
			return node, fmt.Errorf("line %d: << merges only mappings", source.Line)
		}
		for _, child := range source.Children {
			if !taken[child.Key] {
				node.Children, taken[child.Key] = append(node.Children, child), true
			}
		}
	}
	return node, nil
}
