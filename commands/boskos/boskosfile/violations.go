package boskosfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/codec/yamlfile"
)

type violation struct {
	line    int
	message string
}

// violations collects what is wrong with one file. Its methods that read a value return the zero value for an invalid one.
type violations []violation

func (f *violations) add(line int, format string, args ...any) {
	*f = append(*f, violation{line, fmt.Sprintf(format, args...)})
}

// has reports whether a line has a violation of the field, or of one that holds it.
func (f *violations) has(line int, path string) bool {
	return slices.ContainsFunc(*f, func(known violation) bool {
		field, _, _ := strings.Cut(known.message, ":")
		return known.line == line && strings.HasPrefix(path, field)
	})
}

func (f *violations) err(file string) error {
	slices.SortStableFunc(*f, func(a, b violation) int { return a.line - b.line })
	var all []error
	for _, found := range (*f)[:min(len(*f), apierr.MaxFaults)] {
		all = append(all, fmt.Errorf("%s: %s", yamlfile.Place(file, found.line), found.message))
	}
	if len(*f) > len(all) {
		all = append(all, fmt.Errorf("%s: and %d more errors", file, len(*f)-len(all)))
	}
	return errors.Join(all...)
}

func (f *violations) text(parent *codec.Node, key string) string {
	node := field(parent, key)
	if node == nil {
		return ""
	}
	if node.Kind == codec.Array || node.Kind == codec.Object {
		f.add(node.Line, "%s must be text", key)
	}
	return node.Text
}

func (f *violations) mapping(parent *codec.Node, key string) *codec.Node {
	node := field(parent, key)
	if node != nil && node.Kind != codec.Object {
		f.add(node.Line, "%s must be a mapping", key)
		return nil
	}
	return node
}

func (f *violations) count(parent *codec.Node, key string) uint32 {
	if node := field(parent, key); node != nil {
		return f.number(node)
	}
	return 0
}

func (f *violations) number(node *codec.Node) uint32 {
	number, err := strconv.ParseUint(strings.TrimSuffix(node.Text, ".0"), 10, 32)
	if err != nil {
		f.add(node.Line, "%s must be a whole number, 0 or more, not %s", apierr.Clip(node.Key), apierr.Quote(node.Text))
		return 0
	}
	return uint32(number)
}

// duration reads a bare number as nanoseconds, as Boskos does.
func (f *violations) duration(parent *codec.Node, key string) *durationpb.Duration {
	node := field(parent, key)
	if node == nil {
		return nil
	}
	duration, err := time.ParseDuration(node.Text)
	if nanoseconds, notNumber := strconv.ParseInt(node.Text, 10, 64); notNumber == nil {
		duration, err = time.Duration(nanoseconds), nil
	}
	if err != nil {
		f.add(node.Line, "%s must be a duration such as 90m or 24h, not %s", key, apierr.Quote(node.Text))
		return nil
	}
	// Boskos accepts any duration. One below the shortest that a pool accepts means at once, and is raised to that.
	return durationpb.New(max(duration, time.Millisecond))
}
