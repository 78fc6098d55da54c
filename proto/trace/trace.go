// Package trace carries a W3C traceparent in a context.
package trace

import (
	"context"
	"regexp"
)

var pattern = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// Clean returns "" for a malformed traceparent, as W3C Trace Context asks.
func Clean(traceparent string) string {
	if traceparent == "" || !pattern.MatchString(traceparent) {
		return ""
	}
	return traceparent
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
