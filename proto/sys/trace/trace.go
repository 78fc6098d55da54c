// Package trace carries a W3C traceparent in a context.
package trace

import (
	"context"
	"regexp"
	"strings"
)

// A later version than 00 may have more fields after these four.
var pattern = regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-|$)`)

// Clean returns "" for a malformed traceparent, and one of a later version as version 00, as W3C Trace Context asks.
func Clean(traceparent string) string {
	fields := pattern.FindStringSubmatch(traceparent)
	if fields == nil {
		return ""
	}
	version, trace, parent, flags, more := fields[1], fields[2], fields[3], fields[4], fields[5] != ""
	switch {
	case version == "ff", version == "00" && more, strings.Trim(trace, "0") == "", strings.Trim(parent, "0") == "":
		return ""
	case version == "00":
		return traceparent
	case strings.ContainsAny(flags[1:], "13579bdf"): // of a later version's flags only "sampled" is known
		return "00-" + trace + "-" + parent + "-01"
	}
	return "00-" + trace + "-" + parent + "-00"
}

type key struct{}

// With returns a context whose commands carry the traceparent.
func With(ctx context.Context, traceparent string) context.Context {
	if traceparent = Clean(traceparent); traceparent == "" {
		return ctx
	}
	return context.WithValue(ctx, key{}, traceparent)
}

// From returns "" if the context has none.
func From(ctx context.Context) string {
	traceparent, _ := ctx.Value(key{}).(string)
	return traceparent
}
