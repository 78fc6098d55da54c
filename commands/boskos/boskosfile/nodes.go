package boskosfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/codec/yamlfile"
)

// field finds a key as Boskos does: in any case, and the last if it is given twice. Null is absent.
func field(parent *codec.Node, key string) *codec.Node {
	for i := len(parent.Children) - 1; i >= 0 && parent.Kind == codec.Object; i-- {
		if child := &parent.Children[i]; strings.EqualFold(child.Key, key) {
			if child.Kind == codec.Null {
				return nil
			}
			return child
		}
	}
	return nil
}

// findResources returns the list of the first document that has one, itself or in a ConfigMap.
func findResources(text []byte) (*codec.Node, error) {
	documents, err := yamlfile.Parse(text)
	if err != nil {
		return nil, err
	}
	for i := range documents {
		document := &documents[i]
		if resources := field(document, "resources"); resources != nil {
			return resources, nil
		}
		if kind, data := field(document, "kind"), field(document, "data"); kind != nil && kind.Text == "ConfigMap" && data != nil {
			if resources, err := unwrap(text, data); resources != nil || err != nil {
				return resources, err
			}
		}
	}
	return nil, errors.New("it has no list of resources, by itself or in the data of a ConfigMap")
}

var (
	blockScalar    = regexp.MustCompile(`:\s+\|[-+0-9]*\s*(#.*)?\s*$`)
	namesResources = regexp.MustCompile(`(?i)\bresources"?\s*:`)
)

// unwrap gives the nodes of a ConfigMap's value the lines that they have in the whole file.
func unwrap(text []byte, data *codec.Node) (found *codec.Node, _ error) {
	lines := bytes.Split(text, []byte("\n"))
	for _, value := range data.Children {
		if !namesResources.MatchString(value.Text) {
			continue
		}
		documents, err := yamlfile.Parse([]byte(strings.Repeat("\n", value.Line) + value.Text))
		if err != nil {
			return nil, err
		}
		if len(documents) == 0 || field(&documents[0], "resources") == nil {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("line %d: the ConfigMap has a second list of resources, under %s", value.Line, apierr.Quote(value.Key))
		}
		found = field(&documents[0], "resources")
		if value.Line == 0 || value.Line > len(lines) || !blockScalar.Match(lines[value.Line-1]) {
			setLines(found, value.Line) // quoted text does not keep its lines
		}
	}
	return found, nil
}

func setLines(node *codec.Node, line int) {
	node.Line = line
	for i := range node.Children {
		setLines(&node.Children[i], line)
	}
}
