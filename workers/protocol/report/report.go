// Package report is how workers and controllers change state: by sending commands. It runs on both
// a server and a worker.
package report

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/retry"
)

// Sender sends a command and returns its error.
type Sender interface {
	Send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error
}

var backoff = retry.Backoff{First: 10 * time.Millisecond, Max: time.Second}

// Deliver sends a report until the writer has accepted or refused it, or ctx ends. A report
// that came too late, or twice, is no error: the object has moved on.
func Deliver(ctx context.Context, sender Sender, ref kinds.Ref, request proto.Message) error {
	for range backoff.Attempts(ctx) {
		err := sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Report, request)
		switch apierr.Code(err) {
		case v1.Error_ABORTED, v1.Error_NOT_FOUND:
			return nil
		case v1.Error_UNAVAILABLE, v1.Error_RESOURCE_EXHAUSTED:
		default:
			return err
		}
	}
	return ctx.Err()
}

const maxCauseBytes = 4096

// Cause makes a system's or a program's text fit for an event: valid UTF-8, and bounded.
func Cause(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxCauseBytes)], "?")
}
