package commands

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
)

// Decoder fills in a verb's request and adds each field that is wrong to the list.
// It returns an error only if the body cannot be read at all.
type Decoder func(request proto.Message, violations *apierr.Faults) error

// Request is all but the body of a command from a caller outside the server.
type Request struct {
	Caller access.Caller
	Tenant string
	Kind   kinds.Kind
	Verb   subjects.Verb
	// ID, if given, makes the command safe to retry.
	ID          string
	Traceparent string
	// Size is the length of the body, which counts against the queue's bytes.
	Size int
	// Gone is closed once the caller has hung up. It is nil if the transport cannot tell.
	Gone <-chan struct{}
}

func (r Request) envelope() envelope {
	return envelope{
		principal: Principal(r.Caller.Principal()), caller: r.Caller, tenant: r.Tenant, kind: r.Kind, verb: r.Verb,
		id: r.ID, traceparent: r.Traceparent, size: r.Size, gone: r.Gone,
	}
}

// Result is the answer to a request. A refusal has only Err; a goal that was missed has the object too.
type Result struct {
	Position uint64
	// Object is the object that the command named, and Details the further fields of the kind's reply. Both are in wire form.
	Object, Details []byte
	// Deleted is set if Object is the object's last state.
	Deleted bool
	Err     error
}

func (r result) public() Result {
	return Result{Position: r.after.Position, Object: r.after.Wire, Details: r.details, Deleted: r.after.Deleted, Err: r.err}
}

// Submit calls done once: at once with a refusal, or later from another goroutine. Done must not block.
// Requests that one goroutine submits are decided in that order.
func (w *Writer) Submit(request Request, decode Decoder, done func(Result)) {
	w.submit(request.envelope(), decode, done)
}

// CountRefusal adds to the metrics a command that an endpoint refused without submitting it.
func (w *Writer) CountRefusal(err error) { w.metrics.count(envelope{}, err) }

func (w *Writer) submit(e envelope, decode Decoder, done func(Result)) {
	err := w.enqueue(e, decode, done)
	if err == nil {
		return
	}
	if _, _, unknown := w.config.Registry.find(e.kind, e.verb, true); unknown != nil {
		e.verb = "" // or callers could make up any number of metric labels
	}
	w.metrics.count(e, err)
	done(Result{Err: err})
}

// enqueue runs the checks that need no decision, cheapest first, and queues the command.
func (w *Writer) enqueue(e envelope, decode Decoder, done func(Result)) error {
	if err := e.caller.MaySend(e.tenant, e.kind, e.verb); err != nil {
		return err
	}
	if err := w.Charge(e.caller.Tenant()); err != nil {
		return err
	}
	c, err := w.config.Registry.prepare(e, decode)
	if err != nil {
		return err
	}
	c.done = done
	return w.queue.admit(c)
}
