package gateway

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
	"github.com/roost/roost/workers/runtime/logs"
)

// logRetryDelay is for what changes without an event: a worker's connection, or a program that is starting.
const logRetryDelay = 100 * time.Millisecond

// logRead is one caller's read of an actor's log. The log is on the actor's worker, or in the snapshot
// store while it has none, and has the same offsets in both. So the read goes on wherever the log is next.
type logRead struct {
	*Gateway
	ref  kinds.Ref
	call *v1.ActorLogCall
	w    http.ResponseWriter
	// out is set once the reply has begun.
	out io.Writer
	// worker is the last that was read from.
	worker string
	// broken is an error that no other copy of the log can mend, such as a caller that has left.
	broken error
}

func (g *Gateway) actorLogs(w http.ResponseWriter, r *http.Request, violations *apierr.Faults) handler {
	request := &v1.LogsRequest{}
	readParameters(r, request, violations)
	checkLogsRequest(request, violations)
	return func(ref kinds.Ref) error {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(g.config.Running, cancel)()
		l := &logRead{Gateway: g, ref: ref, call: &v1.ActorLogCall{Request: request}, w: w}
		err := l.run(ctx)
		if err != nil && l.out != nil {
			panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
		}
		return err
	}
}

func (l *logRead) run(ctx context.Context) error {
	for {
		actor, err := l.findActor()
		if actor == nil {
			return err
		}
		var again <-chan time.Time
		status := actor.GetStatus()
		err = l.readOnce(ctx, status.Host())
		switch {
		case l.broken != nil || !l.call.GetRequest().GetFollow() || err != nil && l.out == nil:
			return err
		case err != nil || status.GetWorker() != "" && status.GetState() != v1.Actor_PAUSED:
			again = time.After(logRetryDelay)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.config.Router.NextChange(actor):
		case <-again:
		}
	}
}

// findActor returns nil and no error for an actor that has been deleted while it was followed.
func (l *logRead) findActor() (actor *v1.Actor, _ error) {
	hasTerminal := false
	err := l.config.Store.Read(func(s views.State) {
		actor = s.Actor(l.ref.Tenant, l.ref.Name)
		if actor != nil {
			hasTerminal = s.TemplateOf(actor).GetSpec().GetExecutable().GetTerminal() != nil
		}
	})
	switch uid := actor.GetMetadata().GetUid(); {
	case err != nil || l.out != nil && uid != l.call.GetUid():
		return nil, err
	case actor == nil:
		return nil, l.ref.NotFound()
	case hasTerminal && l.out == nil && l.call.GetRequest().GetSource() <= v1.LogsRequest_STDERR:
		return nil, errHasTerminal(l.ref)
	default:
		l.call.Uid = uid
		return actor, nil
	}
}

// readOnce reads all that there is where the log is now, and follows a program that runs there to its end.
func (l *logRead) readOnce(ctx context.Context, worker string) error {
	moved := worker != l.worker
	l.worker = worker
	if worker == "" {
		return l.readStored(ctx)
	}
	// A new worker has begun with what is stored, which is less than was read if the last one was lost.
	if moved && l.call.GetContinued() {
		_ = l.readStored(ctx) // a store that fails does not end the read, since the worker has the log too
		if l.broken != nil {
			return l.broken
		}
	}
	served, err := false, ingress.ErrNotNow
	if in := l.config.Ingress(worker); in != nil {
		err = in.ReadActorLog(ctx, l.call, func(piece *v1.LogPiece) error {
			served = true
			return l.write(piece)
		})
	}
	switch {
	case served || err != nil && l.out != nil:
		return err
	case err == nil:
		return l.readStored(ctx)
	}
	partial := fmt.Sprintf("worker %s has what was printed since the last start, and cannot be reached", worker)
	l.w.Header().Set(subjects.HeaderLogPartial, partial)
	storeErr := l.readStored(ctx)
	if storeErr != nil || !l.call.GetRequest().GetFollow() {
		return storeErr
	}
	return err
}

func (l *logRead) readStored(ctx context.Context) error {
	kept, err := l.config.Service.KeptLogs(ctx, l.ref, l.call.GetUid())
	if err != nil {
		return err
	}
	return logs.InMemory(kept).Send(ctx, l.call, l.write)
}

// write passes a piece on to the caller, and moves the request past it.
func (l *logRead) write(piece *v1.LogPiece) error {
	request := l.call.GetRequest()
	if l.out == nil {
		l.w.Header().Set(subjects.HeaderContentType, "text/plain; charset=utf-8")
		l.w.Header().Set("X-Content-Type-Options", "nosniff")
		l.w.Header().Set(subjects.HeaderLogDropped, strconv.FormatInt(piece.GetDropped(), 10))
		l.out = ingress.Flushing(l.w)
	}
	if l.call.GetContinued() && piece.GetDropped() > piece.GetEnd() {
		l.broken = errors.New("more was printed than is kept, before it could be read")
		return l.broken
	}
	if len(piece.GetText()) > 0 {
		l.call.Continued, request.Tail, request.Skip = true, nil, 0
	}
	request.Offset = piece.GetEnd()
	_, l.broken = l.out.Write(piece.GetText())
	return l.broken
}
