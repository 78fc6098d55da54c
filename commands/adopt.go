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

// adopter takes the commands that other servers forward.
type adopter struct {
	writer *Writer
	conn   *nats.Conn

	mu sync.Mutex
	// hangUps has the claims that are open.
	hangUps map[origin]chan struct{}
}

type origin struct {
	inbox  string
	number uint64
}

// ServePeers takes what is forwarded to a server, until the connection closes. Only servers can reach its account.
func (w *Writer) ServePeers(conn *nats.Conn, server string) error {
	a := &adopter{writer: w, conn: conn, hangUps: map[origin]chan struct{}{}}
	subscription, err := conn.Subscribe(peerSubject(server), a.take)
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(-1, maxUndecodedBytes)
}

func (a *adopter) take(message *nats.Msg) {
	var sent v1.PeerCommand
	if proto.Unmarshal(message.Data, &sent) != nil {
		return
	}
	from := origin{message.Reply, sent.GetNumber()}
	if sent.GetHungUp() {
		a.hangUp(from)
		return
	}
	c, err := a.writer.config.Registry.adopt(&sent)
	if tenant := sent.GetToken().GetSpec().GetTenant(); err == nil && tenant != "" {
		err = a.writer.rates.admit(tenant, time.Now())
	}
	if err == nil {
		err = a.admit(from, c)
	}
	if err != nil {
		a.hangUp(from)
		a.answer(from, result{err: err})
	}
}

func (a *adopter) admit(from origin, c *command) error {
	c.done = func(r result) { a.answer(from, r) }
	if c.claim.Line != "" {
		gone := make(chan struct{})
		c.gone, c.done = gone, func(r result) {
			a.hangUp(from)
			a.answer(from, r)
		}
		a.mu.Lock()
		a.hangUps[from] = gone
		a.mu.Unlock()
	}
	return a.writer.queue.admit(c)
}

func (a *adopter) hangUp(from origin) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if gone := a.hangUps[from]; gone != nil {
		close(gone)
		delete(a.hangUps, from)
	}
}

// answer leaves a failure to the other server's time-out.
func (a *adopter) answer(to origin, r result) {
	wire, err := proto.Marshal(&v1.PeerResult{
		Number: to.number, Untaken: errors.Is(r.err, errUntaken), Error: apierr.Clean(apierr.From(r.err)),
		Position: r.after.Position, Object: r.after.Wire, Deleted: r.after.Deleted, Details: r.details,
	})
	if err == nil {
		_ = a.conn.Publish(to.inbox, wire)
	}
}

// adopt is prepare for a command that another server has prepared.
func (r Registry) adopt(sent *v1.PeerCommand) (*command, error) {
	e := envelope{
		principal: Principal(sent.GetPrincipal()), caller: access.Admin(), worker: sent.GetWorker(), epoch: sent.GetEpoch(),
		tenant: sent.GetTenant(), kind: kinds.Kind(sent.GetKind()), verb: subjects.Verb(sent.GetVerb()),
		id: sent.GetCommandId(), traceparent: sent.GetTraceparent(), size: len(sent.GetRequest()),
	}
	if sent.GetToken() != nil {
		e.caller = access.Holder(sent.GetToken())
	}
	verb, err := r.find(e.kind, e.verb, true)
	if err != nil {
		return nil, err
	}
	c := &command{envelope: e, rules: verb, request: verb.NewRequest(), bodyHash: sent.GetBodyHash(), arrived: time.Now()}
	var faults apierr.Faults
	if err := proto.Unmarshal(sent.GetRequest(), c.request); err != nil {
		return nil, err
	}
	// A field that only a newer server knows must not be logged unread.
	codec.CheckKnown(c.request.ProtoReflect().Descriptor(), sent.GetRequest(), &faults)
	if c.checkShared(&faults); verb.Claim != nil {
		c.claim = verb.Claim(c.ref, c.request)
	}
	return c, faults.Err()
}
