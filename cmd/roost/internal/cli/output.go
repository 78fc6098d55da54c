package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
)

// outputFormat is the value of -o.
type outputFormat string

const (
	formatTable outputFormat = "table"
	formatJSON  outputFormat = "json"
	formatYAML  outputFormat = "yaml"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(text string) error {
	switch format := outputFormat(strings.ToLower(text)); format {
	case formatTable, formatJSON, formatYAML:
		*f = format
		return nil
	}
	return errors.New("must be table, json or yaml")
}

// printMessage prints what the API would answer, as JSON or YAML. In YAML, an object or a list of them is a manifest.
func (a *app) printMessage(message proto.Message) error {
	if a.format != formatJSON {
		root, err := manifestOf(message)
		if err != nil {
			return err
		}
		return writeYAML(a.out, root)
	}
	text, err := codec.MarshalJSON(message)
	if err != nil {
		return err
	}
	return a.printJSON(text)
}

func (a *app) printJSON(text []byte) error {
	var indented bytes.Buffer
	if err := json.Indent(&indented, text, "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(a.out, escaped(indented.String(), jsonEscape))
	return err
}

// printItems prints a list that no message of the API holds.
func (a *app) printItems(list codec.Node) error {
	list.Key = "items"
	return a.printRecord(record(list))
}

func (a *app) printRecord(root codec.Node) error {
	if a.format == formatJSON {
		return a.printJSON(appendJSON(nil, root))
	}
	return writeYAML(a.out, root)
}

func record(fields ...codec.Node) codec.Node { return codec.Node{Kind: codec.Object, Children: fields} }

func textField(key, text string) codec.Node {
	return codec.Node{Kind: codec.String, Key: key, Text: text}
}

func appendJSON(text []byte, node codec.Node) []byte {
	if node.Kind != codec.Array && node.Kind != codec.Object {
		text, _ = jsontext.AppendQuote(text, node.Text) // what is not UTF-8 is replaced
		return text
	}
	brackets := map[codec.NodeKind]string{codec.Array: "[]", codec.Object: "{}"}[node.Kind]
	text = append(text, brackets[0])
	for i, child := range node.Children {
		if i > 0 {
			text = append(text, ',')
		}
		if node.Kind == codec.Object {
			text = append(appendJSON(text, textField("", child.Key)), ':')
		}
		text = appendJSON(text, child)
	}
	return append(text, brackets[1])
}

// manifestOf gives an object, or each of a list, its kind.
func manifestOf(message proto.Message) (codec.Node, error) {
	text, err := codec.MarshalJSON(message)
	if err != nil {
		return codec.Node{}, err
	}
	root, err := codec.ParseJSON(text)
	for _, kind := range kinds.All() {
		word := textField("kind", manifest.KindName(kind))
		switch items := root.Child("items"); message.ProtoReflect().Descriptor() {
		case kind.ObjectType().Descriptor():
			root.Children = slices.Insert(root.Children, 0, word)
		case kind.ListType().Descriptor():
			for i := 0; items != nil && i < len(items.Children); i++ {
				items.Children[i].Children = slices.Insert(items.Children[i].Children, 0, word)
			}
		}
	}
	return root, err
}

func writeYAML(to io.Writer, root codec.Node) error {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(toYAML(root)), encoder.Close()); err != nil {
		return err
	}
	_, err := io.WriteString(to, escaped(text.String(), yamlEscape))
	return err
}

func toYAML(node codec.Node) *yaml.Node {
	result := &yaml.Node{Kind: yaml.ScalarNode, Value: node.Text}
	switch node.Kind {
	case codec.String:
		// Only double quotes have escapes, and the encoder's blocks lose space at their start.
		if result.Tag = "!!str"; strings.ContainsFunc(node.Text, unsafeInTerminal) || node.Text != strings.TrimLeftFunc(node.Text, unicode.IsSpace) || node.Text == "<<" {
			result.Style = yaml.DoubleQuotedStyle
		}
	case codec.Array:
		result.Kind = yaml.SequenceNode
	case codec.Object:
		result.Kind = yaml.MappingNode
	default:
	}
	for _, child := range node.Children {
		if node.Kind == codec.Object {
			result.Content = append(result.Content, toYAML(codec.Node{Kind: codec.String, Text: child.Key}))
		}
		result.Content = append(result.Content, toYAML(child))
	}
	return result
}

func unsafeInTerminal(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }

// escaped spells out what an encoder has left in its quoted strings that a terminal would act on. The value stays the same.
func escaped(text string, escape func(rune) string) string {
	var safe strings.Builder
	for _, r := range text {
		if unsafeInTerminal(r) {
			safe.WriteString(escape(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func jsonEscape(r rune) (text string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		text += fmt.Sprintf(`\u%04x`, unit)
	}
	return text
}

func yamlEscape(r rune) string {
	if utf16.RuneLen(r) == 1 {
		return fmt.Sprintf(`\u%04x`, r)
	}
	return fmt.Sprintf(`\U%08x`, r)
}

// printable escapes what would let users' text act on a terminal or break a table.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}
