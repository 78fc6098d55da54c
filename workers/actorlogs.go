package workers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/ingress"
	programlogs "github.com/roost/roost/workers/runtime/logs"
)

// logRetryDelay is for what changes without an event: a worker's connection, or a program that is starting.
const logRetryDelay = 100 * time.Millisecond

// follower is one caller's read of an actor's log. That is on the actor's worker, or in the snapshot
// store while it has none, and has the same offsets in both. So the read goes on wherever the log is next.
type follower struct {
	*Set
	ref  kinds.Ref
	call *v1.ActorLogCall
	w    http.ResponseWriter
	// out is set once the reply has begun.
	out io.Writer
	// worker is the last that was read from.
	worker string
	// broken ends the read wherever the log is.
	broken error
}

func (s *Set) actorLogs(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) func(kinds.Ref) error {
	request := &v1.LogsRequest{}
	readParameters(r, request, faults)
	checkLogsRequest(request, faults)
	return func(ref kinds.Ref) error {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.running, cancel)()
		f := &follower{Set: s, ref: ref, call: &v1.ActorLogCall{Request: request}, w: w}
		err := f.run(ctx)
		if err != nil && f.out != nil {
			panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
		}
		return err
	}
}

func (f *follower) run(ctx context.Context) error {
	for {
		actor, err := f.look()
		if actor == nil {
			return err
		}
		status, again := actor.GetStatus(), (<-chan time.Time)(nil)
		err = f.readOnce(ctx, status.Host())
		switch {
		case f.broken != nil || !f.call.GetRequest().GetFollow() || err != nil && f.out == nil:
			return err
		case err != nil || status.GetWorker() != "" && status.GetState() != v1.Actor_PAUSED:
			again = time.After(logRetryDelay)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.router.NextChange(actor):
		case <-again:
		}
	}
}

// look returns nil and no error for an actor that has been deleted while it was followed.
func (f *follower) look() (actor *v1.Actor, _ error) {
	hasTerminal := false
	err := f.config.Store.Read(func(s views.State) {
		if actor = s.Actor(f.ref.Tenant, f.ref.Name); actor != nil {
			hasTerminal = s.TemplateOf(actor).GetSpec().GetExecutable().GetTerminal() != nil
		}
	})
	switch uid := actor.GetMetadata().GetUid(); {
	case err != nil || f.out != nil && uid != f.call.GetUid():
		return nil, err
	case actor == nil:
		return nil, f.ref.NotFound()
	case hasTerminal && f.out == nil && f.call.GetRequest().GetSource() <= v1.LogsRequest_STDERR:
		return nil, errHasTerminal(f.ref)
	default:
		f.call.Uid = uid
		return actor, nil
	}
}

// readOnce reads all that there is where the log is now, and follows a program that runs there to its end.
func (f *follower) readOnce(ctx context.Context, worker string) error {
	moved := worker != f.worker
	if f.worker = worker; worker == "" {
		return f.readStored(ctx)
	}
	// A new worker has begun with what is stored, which is less than was read if the last one was lost.
	if moved && f.call.GetContinued() && f.readStored(ctx) != nil && f.broken != nil {
		return f.broken
	}
	served, err := false, ingress.ErrNotNow
	if in := f.directory.Ingress(worker); in != nil {
		err = in.ReadActorLog(ctx, f.call, func(piece *v1.LogPiece) error {
			served = true
			return f.take(piece)
		})
	}
	switch {
	case served || err != nil && f.out != nil:
		return err
	case err == nil:
		return f.readStored(ctx)
	}
	f.w.Header().Set(subjects.HeaderLogPartial, fmt.Sprintf("worker %s has what was printed since the last start, and cannot be reached", worker))
	if unread := f.readStored(ctx); unread != nil || !f.call.GetRequest().GetFollow() {
		return unread
	}
	return err
}

func (f *follower) readStored(ctx context.Context) error {
	kept, err := f.service.KeptLogs(ctx, f.ref, f.call.GetUid())
	if err != nil {
		return err
	}
	return programlogs.InMemory(kept).Send(ctx, f.call, f.take)
}

func (f *follower) take(piece *v1.LogPiece) error {
	request := f.call.GetRequest()
	if f.out == nil {
		f.w.Header().Set(subjects.HeaderContentType, "text/plain; charset=utf-8")
		f.w.Header().Set("X-Content-Type-Options", "nosniff")
		f.w.Header().Set(subjects.HeaderLogDropped, strconv.FormatInt(piece.GetDropped(), 10))
		f.out = ingress.Flushing(f.w)
	}
	if f.call.GetContinued() && piece.GetDropped() > piece.GetEnd() {
		f.broken = errors.New("more was printed than is kept, before it could be read")
		return f.broken
	}
	if len(piece.GetText()) > 0 {
		f.call.Continued, request.Tail, request.Skip = true, nil, 0
	}
	request.Offset = piece.GetEnd()
	_, f.broken = f.out.Write(piece.GetText())
	return f.broken
}
