package commands

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/trace"
)

const maxViewsWait = 5 * time.Second

// Sender is the door of the server's own parts. It may use internal verbs.
type Sender struct {
	writer    *Writer
	principal Principal
	caller    access.Caller
	worker    string
	epoch     uint64
}

// As returns a sender whose commands are logged as the principal's.
func (w *Writer) As(principal Principal) Sender {
	return Sender{writer: w, principal: principal, caller: access.Admin()}
}

// AsWorker returns a sender that can only register a worker and report on its work.
func (w *Writer) AsWorker(name string) Sender {
	s := w.As(Principal("worker:" + name))
	s.worker = name
	return s
}

// InEpoch returns a sender whose commands no later writer takes: they rest on what this one knew.
func (s Sender) InEpoch(epoch uint64) Sender {
	s.epoch = epoch
	return s
}

// For returns a sender with the rights of a caller, and with its name unless it is the admin.
func (s Sender) For(caller access.Caller) Sender {
	if s.caller = caller; !caller.IsAdmin() {
		s.principal = Principal(caller.Principal())
	}
	return s
}

// Send returns once the command is refused, or durable and past any `wait`.
func (s Sender) Send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error {
	return s.send(ctx, tenant, kind, verb, request).err
}

// Call is Send that also fills in the kind's reply, unless there is an error.
func (s Sender) Call(ctx context.Context, ref kinds.Ref, verb subjects.Verb, request, reply proto.Message) error {
	r := s.send(ctx, ref.Tenant, ref.Kind, verb, request)
	if r.err != nil {
		return r.err
	}
	return proto.Unmarshal(codec.ReplyWire(r.after.Position, nil, r.after.Wire, r.details), reply)
}

func (s Sender) send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) result {
	e := envelope{principal: s.principal, caller: s.caller, worker: s.worker, epoch: s.epoch, internal: true, tenant: tenant, kind: kind, verb: verb, traceparent: trace.From(ctx)}
	answered := make(chan result, 1)
	s.writer.submit(e, func(into proto.Message, _ *apierr.Faults) error {
		proto.Merge(into, request)
		return nil
	}, func(r result) { answered <- r })
	select {
	case r := <-answered:
		s.writer.awaitViews(ctx, r.after.Position)
		return r
	case <-ctx.Done():
		return result{err: ctx.Err()}
	}
}

// awaitViews lets a sender on another server than the writer's read what it has written.
func (w *Writer) awaitViews(ctx context.Context, position uint64) {
	if store := w.config.Store; store.Head().Position < position {
		ctx, cancel := context.WithTimeout(ctx, maxViewsWait)
		defer cancel()
		_ = store.Await(ctx, func(head events.Head) bool { return head.Position >= position }) // the command's outcome stands
	}
}

// submit calls done once: at once with a refusal, or later from another goroutine.
func (w *Writer) submit(e envelope, decode func(proto.Message, *apierr.Faults) error, done func(result)) {
	var c *command
	err := e.caller.MaySend(e.tenant, e.kind, e.verb)
	if tenant := e.caller.Tenant(); err == nil && tenant != "" {
		err = w.rates.admit(tenant, time.Now())
	}
	if err == nil {
		c, err = w.config.Registry.prepare(e, decode)
	}
	if err == nil {
		c.done = done
		err = w.queue.admit(c)
	}
	if err == nil {
		return
	}
	if _, unknown := w.config.Registry.find(e.kind, e.verb, true); unknown != nil {
		e.verb = ""
	}
	w.metrics.count(e, err)
	done(result{err: err})
}
