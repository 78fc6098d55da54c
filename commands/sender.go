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

// maxViewsWait bounds how long a sender on a follower waits for its own views to have what it wrote.
const maxViewsWait = 5 * time.Second

// Sender is how the server's own parts send commands. It may use internal verbs.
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

// InEpoch returns a sender whose commands no later writer takes, since they rest on what the leader of that epoch knew.
func (s Sender) InEpoch(epoch uint64) Sender {
	s.epoch = epoch
	return s
}

// For returns a sender with the rights of a caller, and with its name unless it is the admin.
func (s Sender) For(caller access.Caller) Sender {
	s.caller = caller
	if !caller.IsAdmin() {
		s.principal = Principal(caller.Principal())
	}
	return s
}

// Send returns once the command is refused, or durable and past any `wait`.
func (s Sender) Send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error {
	return s.send(ctx, tenant, kind, verb, request).Err
}

// Call is Send that also fills in the kind's reply, unless there is an error.
func (s Sender) Call(ctx context.Context, ref kinds.Ref, verb subjects.Verb, request, reply proto.Message) error {
	r := s.send(ctx, ref.Tenant, ref.Kind, verb, request)
	if r.Err != nil {
		return r.Err
	}
	return proto.Unmarshal(codec.ReplyWire(r.Position, nil, r.Object, r.Details), reply)
}

func (s Sender) send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) Result {
	e := envelope{
		principal: s.principal, caller: s.caller, worker: s.worker, epoch: s.epoch, internal: true,
		tenant: tenant, kind: kind, verb: verb, traceparent: trace.From(ctx),
	}
	answered := make(chan Result, 1)
	s.writer.submit(e, func(into proto.Message, _ *apierr.Faults) error {
		proto.Merge(into, request)
		return nil
	}, func(r Result) { answered <- r })
	select {
	case r := <-answered:
		s.writer.awaitViews(ctx, r.Position)
		return r
	case <-ctx.Done():
		return Result{Err: ctx.Err()}
	}
}

// awaitViews lets a sender on a follower read what it has written.
func (w *Writer) awaitViews(ctx context.Context, position uint64) {
	if store := w.config.Store; store.Head().Position < position {
		ctx, cancel := context.WithTimeout(ctx, maxViewsWait)
		defer cancel()
		_ = store.Await(ctx, func(head events.Head) bool { return head.Position >= position }) // the command's outcome stands
	}
}
