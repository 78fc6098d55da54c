package commands

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// LeaderTerm is another server's term as the leader, as a follower knows of it.
type LeaderTerm struct {
	Server string
	Epoch  uint64
	// Over is closed once the term has ended, or the server has gone silent.
	Over <-chan struct{}
}

// ForwardConfig is what a forwarder works with.
type ForwardConfig struct {
	// Conn is in the log's account.
	Conn *nats.Conn
	// AwaitLeader waits until another server is the leader, in an epoch beyond after.
	AwaitLeader func(ctx context.Context, after uint64) (LeaderTerm, error)
	// Hold is how long a command may wait for there to be a leader.
	Hold time.Duration
	// Timeout is how long the leader may take to answer, beyond the command's own wait.
	Timeout time.Duration
}

const (
	// lateAnswerGrace is how long a former leader's answers may still be on their way.
	lateAnswerGrace = 250 * time.Millisecond
	// maxPendingPeerBytes is how much NATS buffers of the commands, or the answers, that pass between servers.
	maxPendingPeerBytes = 4 * MaxOpenBytes
)

var (
	errNoWriter = apierr.New(v1.Error_UNAVAILABLE,
		"this server can reach no writer, so the command was not applied; try again, or another server. `roost status` shows which are up")
	errUnanswered = apierr.New(v1.Error_UNAVAILABLE, "the writer did not answer, so the outcome is unknown; retry with the same command id")
)

// Forwarder sends the commands in a follower's queue to the leader, and hands the answers back to their callers.
type Forwarder struct {
	ForwardConfig
	writer *Writer
	inbox  string

	mu         sync.Mutex
	lastNumber uint64
	// inFlight has the commands that wait for the leader's answer, by number.
	inFlight map[uint64]*forwarded
	// endedEpoch is the last epoch whose leader has turned a command away because its term was over.
	endedEpoch uint64
}

type forwarded struct {
	*command
	leader LeaderTerm
	due    time.Time
	// answered ends the watch for a hang-up. It is nil if there is none.
	answered chan struct{}
}

// NewForwarder returns a forwarder that takes answers until ctx ends.
func (w *Writer) NewForwarder(ctx context.Context, config ForwardConfig) (*Forwarder, error) {
	f := &Forwarder{ForwardConfig: config, writer: w, inbox: config.Conn.NewInbox(), inFlight: map[uint64]*forwarded{}}
	answers, err := config.Conn.Subscribe(f.inbox, f.receiveAnswer)
	if err != nil {
		return nil, err
	}
	go f.expireUnanswered(ctx)
	return f, answers.SetPendingLimits(-1, maxPendingPeerBytes)
}

// Busy reports whether any command has yet to be answered.
func (f *Forwarder) Busy() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.inFlight)+len(f.writer.queue.commands) > 0
}

// Run sends the queued commands to the leader, in order, until ctx ends.
func (f *Forwarder) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case c := <-f.writer.queue.commands:
			f.forward(ctx, c)
		}
	}
}

func (f *Forwarder) forward(ctx context.Context, c *command) {
	if c.epoch != 0 {
		f.writer.finish(c, result{err: errWriterChanged})
		return
	}
	f.mu.Lock()
	endedEpoch := f.endedEpoch
	f.mu.Unlock()
	holding, cancel := context.WithDeadline(ctx, c.queued.Add(f.Hold))
	defer cancel()
	leader, err := f.AwaitLeader(holding, endedEpoch)
	switch {
	case err == nil:
		if err := f.send(c, leader); err != nil {
			f.writer.finish(c, result{err: err})
		}
	case ctx.Err() != nil:
		f.writer.requeue(c)
	default:
		f.writer.finish(c, result{err: errNoWriter})
	}
}

func (f *Forwarder) send(c *command, leader LeaderTerm) error {
	request, err := codec.Marshal(c.request)
	if err != nil {
		return err
	}
	sent := &forwarded{command: c, leader: leader, due: time.Now().Add(c.wait + f.Timeout)}
	if c.gone != nil && c.wants.Index != "" {
		sent.answered = make(chan struct{})
	}
	number, err := f.track(sent)
	if err != nil {
		return err
	}
	f.publish(leader, &v1.PeerCommand{
		Number: number, Epoch: leader.Epoch, Principal: string(c.principal), Token: c.caller.Token(), Worker: c.worker,
		Tenant: c.tenant, Kind: string(c.kind), Verb: string(c.verb),
		CommandId: c.id, Traceparent: c.traceparent, Request: request, BodyHash: c.bodyHash,
	})
	if sent.answered != nil {
		go f.forwardHangUp(number, sent)
	}
	return nil
}

// track gives a command its number, unless too many are in flight.
func (f *Forwarder) track(sent *forwarded) (uint64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.inFlight) >= cap(f.writer.queue.commands)+maxWaiting {
		return 0, serverOverloaded("", "%d commands are with the writer", len(f.inFlight))
	}
	f.lastNumber++
	f.inFlight[f.lastNumber] = sent
	return f.lastNumber, nil
}

// untrack returns nil for a command that has its answer already. The caller holds f.mu.
func (f *Forwarder) untrack(number uint64) *forwarded {
	sent := f.inFlight[number]
	delete(f.inFlight, number)
	if sent != nil && sent.answered != nil {
		close(sent.answered)
	}
	return sent
}

// publish ignores a failure to send, since expireUnanswered deals with that.
func (f *Forwarder) publish(leader LeaderTerm, message *v1.PeerCommand) {
	if wire, err := proto.Marshal(message); err == nil {
		_ = f.Conn.PublishRequest(peerSubject(leader.Server), f.inbox, wire)
	}
}

// forwardHangUp keeps the leader's waitlist from serving a caller who has gone.
func (f *Forwarder) forwardHangUp(number uint64, sent *forwarded) {
	select {
	case <-sent.gone:
		f.publish(sent.leader, &v1.PeerCommand{Number: number, HungUp: true})
	case <-sent.answered:
	}
}

func (f *Forwarder) receiveAnswer(message *nats.Msg) {
	var answer v1.PeerResult
	if proto.Unmarshal(message.Data, &answer) != nil {
		return
	}
	f.mu.Lock()
	sent := f.untrack(answer.GetNumber())
	if sent != nil && answer.GetUntaken() {
		f.endedEpoch = max(f.endedEpoch, sent.leader.Epoch)
	}
	f.mu.Unlock()
	switch {
	case sent == nil:
	case answer.GetUntaken():
		f.writer.requeue(sent.command)
	default:
		r := Result{Position: answer.GetPosition(), Object: answer.GetObject(), Details: answer.GetDetails(), Deleted: answer.GetDeleted()}
		if answer.GetError() != nil {
			r.Err = answer.GetError()
		}
		// This is finish without the metrics, since the leader has counted the command.
		f.writer.queue.release(sent.command)
		sent.done(r)
	}
}

// expireUnanswered gives up on the commands whose time is over or whose leader has gone, and on all once ctx ends.
func (f *Forwarder) expireUnanswered(ctx context.Context) {
	for tick := time.Tick(lateAnswerGrace / 4); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		var lost []*forwarded
		now := time.Now()
		f.mu.Lock()
		for number, sent := range f.inFlight {
			if soon := now.Add(lateAnswerGrace); waits.IsClosed(sent.leader.Over) && sent.due.After(soon) {
				sent.due = soon
			}
			if now.After(sent.due) || ctx.Err() != nil {
				lost = append(lost, f.untrack(number))
			}
		}
		f.mu.Unlock()
		for _, sent := range lost {
			f.writer.finish(sent.command, result{err: errUnanswered})
		}
	}
}
