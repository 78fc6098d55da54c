package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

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

// printMessage prints what the API would answer, as JSON or YAML.
func (a *app) printMessage(message proto.Message) error {
	text, err := codec.MarshalJSON(message)
	if err != nil {
		return err
	}
	if a.format == formatJSON {
		var indented bytes.Buffer
		if err := json.Indent(&indented, text, "", "  "); err != nil {
			return err
		}
		_, err = fmt.Fprintln(a.out, indented.String())
		return err
	}
	root, err := codec.ParseJSON(text)
	if err != nil {
		return err
	}
	// With its kind, an object is a manifest.
	if _, isObject := message.(kinds.Object); isObject {
		kind := codec.Node{Kind: codec.String, Key: "kind", Text: string(message.ProtoReflect().Descriptor().Name())}
		root.Children = append([]codec.Node{kind}, root.Children...)
	}
	encoder := yaml.NewEncoder(a.out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(toYAML(root)), encoder.Close())
}

func toYAML(node codec.Node) *yaml.Node {
	result := &yaml.Node{Kind: yaml.ScalarNode, Value: node.Text}
	switch node.Kind {
	case codec.String:
		result.Tag = "!!str"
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
