package commands

import (
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func peerSubject(server string) string { return "roost.peer.command." + server }

// receiver is the leader's side of forwarding. It queues the commands that followers send, and sends their results back.
type receiver struct {
	writer *Writer
	conn   *nats.Conn

	mu sync.Mutex
	// gone has a channel for each command that may wait in the waitlist. It is closed when the caller hangs up.
	gone map[origin]chan struct{}
}

// origin names a forwarded command by the follower's inbox and that follower's number for it.
type origin struct {
	inbox  string
	number uint64
}

// ServePeers takes the commands that are forwarded to a server, until the connection closes.
// They are trusted, since only servers can reach the connection's account.
func (w *Writer) ServePeers(conn *nats.Conn, server string) error {
	r := &receiver{writer: w, conn: conn, gone: map[origin]chan struct{}{}}
	subscription, err := conn.Subscribe(peerSubject(server), r.receive)
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(-1, maxPendingPeerBytes)
}

func (r *receiver) receive(message *nats.Msg) {
	var sent v1.PeerCommand
	if proto.Unmarshal(message.Data, &sent) != nil {
		return
	}
	from := origin{message.Reply, sent.GetNumber()}
	if sent.GetHungUp() {
		r.hangUp(from)
		return
	}
	if err := r.enqueue(from, &sent); err != nil {
		r.hangUp(from)
		r.answer(from, Result{Err: err})
	}
}

func (r *receiver) enqueue(from origin, sent *v1.PeerCommand) error {
	c, err := r.writer.config.Registry.prepareForwarded(sent)
	if err != nil {
		return err
	}
	if err := r.writer.Charge(c.caller.Tenant()); err != nil {
		return err
	}
	c.done = func(outcome Result) { r.answer(from, outcome) }
	if c.wants.Index != "" {
		gone := make(chan struct{})
		c.gone = gone
		c.done = func(outcome Result) {
			r.hangUp(from)
			r.answer(from, outcome)
		}
		r.mu.Lock()
		r.gone[from] = gone
		r.mu.Unlock()
	}
	return r.writer.queue.admit(c)
}

func (r *receiver) hangUp(from origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if gone := r.gone[from]; gone != nil {
		close(gone)
		delete(r.gone, from)
	}
}

// answer ignores a failure to send, since the follower has a timeout for that.
func (r *receiver) answer(to origin, outcome Result) {
	wire, err := proto.Marshal(&v1.PeerResult{
		Number: to.number, Untaken: errors.Is(outcome.Err, errWriterChanged), Error: apierr.Clean(apierr.From(outcome.Err)),
		Position: outcome.Position, Object: outcome.Object, Deleted: outcome.Deleted, Details: outcome.Details,
	})
	if err == nil {
		_ = r.conn.Publish(to.inbox, wire)
	}
}

// prepareForwarded is prepare for a command that a follower has validated, concealed and hashed already.
func (r Registry) prepareForwarded(sent *v1.PeerCommand) (*command, error) {
	e := envelope{
		principal: Principal(sent.GetPrincipal()), caller: access.Admin(), worker: sent.GetWorker(), epoch: sent.GetEpoch(),
		tenant: sent.GetTenant(), kind: kinds.Kind(sent.GetKind()), verb: subjects.Verb(sent.GetVerb()),
		id: sent.GetCommandId(), traceparent: sent.GetTraceparent(), size: len(sent.GetRequest()),
	}
	if sent.GetToken() != nil {
		e.caller = access.ForToken(sent.GetToken())
	}
	kind, verb, err := r.find(e.kind, e.verb, true)
	if err != nil {
		return nil, err
	}
	c := &command{envelope: e, hooks: kind, rules: verb, request: verb.NewRequest(), bodyHash: sent.GetBodyHash(), arrived: time.Now()}
	if err := proto.Unmarshal(sent.GetRequest(), c.request); err != nil {
		return nil, err
	}
	// A field that only a newer server knows must not be logged unread.
	var violations apierr.Faults
	codec.CheckKnown(c.request.ProtoReflect().Descriptor(), sent.GetRequest(), &violations)
	c.readCommonFields(&violations)
	if verb.Queue != nil {
		c.wants = verb.Queue(c.ref, c.request)
	}
	return c, violations.Err()
}
