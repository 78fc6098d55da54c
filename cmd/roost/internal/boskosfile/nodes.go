package boskosfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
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
	documents, err := manifest.Parse(text)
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
		documents, err := manifest.Parse([]byte(strings.Repeat("\n", value.Line) + value.Text))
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

type fault struct {
	line    int
	message string
}

// faults are those of one file. Its methods that read a value return the zero value for a faulty one.
type faults []fault

func (f *faults) fault(line int, format string, args ...any) {
	*f = append(*f, fault{line, fmt.Sprintf(format, args...)})
}

// has reports whether a line has a fault of the field, or of one that holds it.
func (f *faults) has(line int, path string) bool {
	return slices.ContainsFunc(*f, func(known fault) bool {
		field, _, _ := strings.Cut(known.message, ":")
		return known.line == line && strings.HasPrefix(path, field)
	})
}

func (f *faults) err(file string) error {
	slices.SortStableFunc(*f, func(a, b fault) int { return a.line - b.line })
	var all []error
	for _, found := range (*f)[:min(len(*f), apierr.MaxFaults)] {
		all = append(all, fmt.Errorf("%s: %s", manifest.Place(file, found.line), found.message))
	}
	if len(*f) > len(all) {
		all = append(all, fmt.Errorf("%s: and %d more faults", file, len(*f)-len(all)))
	}
	return errors.Join(all...)
}

func (f *faults) text(parent *codec.Node, key string) string {
	node := field(parent, key)
	if node == nil {
		return ""
	}
	if node.Kind == codec.Array || node.Kind == codec.Object {
		f.fault(node.Line, "%s must be text", key)
	}
	return node.Text
}

func (f *faults) mapping(parent *codec.Node, key string) *codec.Node {
	node := field(parent, key)
	if node != nil && node.Kind != codec.Object {
		f.fault(node.Line, "%s must be a mapping", key)
		return nil
	}
	return node
}

func (f *faults) count(parent *codec.Node, key string) uint32 {
	if node := field(parent, key); node != nil {
		return f.number(node)
	}
	return 0
}

func (f *faults) number(node *codec.Node) uint32 {
	number, err := strconv.ParseUint(strings.TrimSuffix(node.Text, ".0"), 10, 32)
	if err != nil {
		f.fault(node.Line, "%s must be a whole number, 0 or more, not %s", apierr.Clip(node.Key), apierr.Quote(node.Text))
		return 0
	}
	return uint32(number)
}

// duration takes a bare number for nanoseconds, as Boskos does.
func (f *faults) duration(parent *codec.Node, key string) *durationpb.Duration {
	node := field(parent, key)
	if node == nil {
		return nil
	}
	duration, err := time.ParseDuration(node.Text)
	if nanoseconds, notNumber := strconv.ParseInt(node.Text, 10, 64); notNumber == nil {
		duration, err = time.Duration(nanoseconds), nil
	}
	if err != nil {
		f.fault(node.Line, "%s must be a duration such as 90m or 24h, not %s", key, apierr.Quote(node.Text))
		return nil
	}
	// Boskos takes any, and all below the shortest that a pool takes mean at once.
	return durationpb.New(max(duration, time.Millisecond))
}
