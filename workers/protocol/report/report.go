// Package report is how workers and controllers change state: by sending commands.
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
	"github.com/roost/roost/proto/sys/waits"
)

// Sender sends a command and returns its error.
type Sender interface {
	Send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error
}

const (
	firstDelay = 10 * time.Millisecond
	lastDelay  = time.Second
)

// Deliver sends a report until the writer has judged it or ctx ends. A report
// that came too late, or twice, is no error: the object has moved on.
func Deliver(ctx context.Context, sender Sender, ref kinds.Ref, request proto.Message) error {
	for delay := firstDelay; ; delay = min(2*delay, lastDelay) {
		err := sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Report, request)
		switch apierr.Code(err) {
		case v1.Error_ABORTED, v1.Error_NOT_FOUND:
			return nil
		case v1.Error_UNAVAILABLE, v1.Error_RESOURCE_EXHAUSTED:
		default:
			return err
		}
		if err := waits.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

const maxCauseBytes = 4096

// Cause makes a system's or a program's text fit to be logged in an event.
func Cause(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxCauseBytes)], "?")
}
