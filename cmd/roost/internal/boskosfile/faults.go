package boskosfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
)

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
