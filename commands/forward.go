package commands

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// Office is one server's time as the writer, as another knows of it.
type Office struct {
	Server string
	Epoch  uint64
	// Over is closed once it has ended, or the server has gone silent.
	Over <-chan struct{}
}

// ForwardConfig is what a forwarder works with.
type ForwardConfig struct {
	// Conn is in the log's account.
	Conn *nats.Conn
	// Writer waits until another server is the writer, in an epoch beyond after.
	Writer func(ctx context.Context, after uint64) (Office, error)
	// Hold is how long a command may wait for there to be a writer.
	Hold time.Duration
	// Timeout is how long the writer may take to answer, beyond the command's own wait.
	Timeout time.Duration
}

// lastAnswers is how long a former writer's answers may still be on their way.
const lastAnswers = 250 * time.Millisecond

var (
	errNoWriter   = apierr.New(v1.Error_UNAVAILABLE, "this server can reach no writer, so the command was not applied; try again, or another server. `roost status` shows which are up")
	errUnanswered = apierr.New(v1.Error_UNAVAILABLE, "the writer did not answer, so the outcome is unknown; retry with the same command id")
)

// Forwarder empties the queue of a server that is not the writer.
type Forwarder struct {
	ForwardConfig
	writer *Writer
	inbox  string

	mu     sync.Mutex
	number uint64
	open   map[uint64]*forwarded
	// ended is the last epoch whose writer has turned a command away.
	ended uint64
}

type forwarded struct {
	*command
	office Office
	due    time.Time
	// answered ends the watch for a hang-up.
	answered chan struct{}
}

// NewForwarder takes answers until ctx ends.
func (w *Writer) NewForwarder(ctx context.Context, config ForwardConfig) (*Forwarder, error) {
	f := &Forwarder{ForwardConfig: config, writer: w, inbox: config.Conn.NewInbox(), open: map[uint64]*forwarded{}}
	answers, err := config.Conn.Subscribe(f.inbox, f.hear)
	if err != nil {
		return nil, err
	}
	go f.watch(ctx)
	return f, answers.SetPendingLimits(-1, maxUndecodedBytes)
}

// Busy reports whether any command has yet to be answered.
func (f *Forwarder) Busy() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.open)+len(f.writer.queue.commands) > 0
}

// Run sends the queued commands to the writer, in order, until ctx ends.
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
		f.writer.finish(c, result{err: errUntaken})
		return
	}
	f.mu.Lock()
	ended := f.ended
	f.mu.Unlock()
	holding, cancel := context.WithDeadline(ctx, c.queued.Add(f.Hold))
	defer cancel()
	office, err := f.Writer(holding, ended)
	switch {
	case err == nil:
		f.send(c, office)
	case ctx.Err() != nil:
		f.writer.passOn(c)
	default:
		f.writer.finish(c, result{err: errNoWriter})
	}
}

func (f *Forwarder) send(c *command, office Office) {
	request, err := codec.Marshal(c.request)
	f.mu.Lock()
	if err == nil && len(f.open) >= cap(f.writer.queue.commands)+maxWaiting {
		err = overloaded("", "%d commands are with the writer", len(f.open))
	}
	if err != nil {
		f.mu.Unlock()
		f.writer.finish(c, result{err: err})
		return
	}
	f.number++
	number, sent := f.number, &forwarded{command: c, office: office, due: time.Now().Add(c.wait + f.Timeout)}
	if c.gone != nil && c.claim.Line != "" {
		sent.answered = make(chan struct{})
		defer func() { go f.tellOfHangUp(number, sent) }()
	}
	f.open[number] = sent
	f.mu.Unlock()
	f.publish(office, &v1.PeerCommand{
		Number: number, Epoch: office.Epoch, Principal: string(c.principal), Token: c.caller.Token(), Worker: c.worker,
		Tenant: c.tenant, Kind: string(c.kind), Verb: string(c.verb), CommandId: c.id, Traceparent: c.traceparent, Request: request, BodyHash: c.bodyHash,
	})
}

// publish leaves a failure to the time-out.
func (f *Forwarder) publish(office Office, message *v1.PeerCommand) {
	if wire, err := proto.Marshal(message); err == nil {
		_ = f.Conn.PublishRequest(peerSubject(office.Server), f.inbox, wire)
	}
}

// tellOfHangUp keeps an item from being leased to a caller who has gone.
func (f *Forwarder) tellOfHangUp(number uint64, sent *forwarded) {
	select {
	case <-sent.gone:
		f.publish(sent.office, &v1.PeerCommand{Number: number, HungUp: true})
	case <-sent.answered:
	}
}

// take needs f.mu. It returns nil for a command that has its answer.
func (f *Forwarder) take(number uint64) *forwarded {
	sent := f.open[number]
	if delete(f.open, number); sent != nil && sent.answered != nil {
		close(sent.answered)
	}
	return sent
}

func (f *Forwarder) hear(message *nats.Msg) {
	var answer v1.PeerResult
	if proto.Unmarshal(message.Data, &answer) != nil {
		return
	}
	f.mu.Lock()
	sent := f.take(answer.GetNumber())
	if sent != nil && answer.GetUntaken() {
		f.ended = max(f.ended, sent.office.Epoch)
	}
	f.mu.Unlock()
	switch {
	case sent == nil:
	case answer.GetUntaken():
		f.writer.passOn(sent.command)
	default:
		r := result{after: projections.Applied{Position: answer.GetPosition(), Ref: sent.ref, Wire: answer.GetObject(), Deleted: answer.GetDeleted()}, details: answer.GetDetails()}
		if answer.GetError() != nil {
			r.err = answer.GetError()
		}
		// The writer has counted it.
		f.writer.queue.release(sent.command)
		sent.done(r)
	}
}

// watch gives up on the answers that will not come.
func (f *Forwarder) watch(ctx context.Context) {
	for tick := time.Tick(lastAnswers / 4); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		var lost []*forwarded
		now := time.Now()
		f.mu.Lock()
		for number, sent := range f.open {
			if soon := now.Add(lastAnswers); waits.IsClosed(sent.office.Over) && sent.due.After(soon) {
				sent.due = soon
			}
			if now.After(sent.due) || ctx.Err() != nil {
				lost = append(lost, f.take(number))
			}
		}
		f.mu.Unlock()
		for _, sent := range lost {
			f.writer.finish(sent.command, result{err: errUnanswered})
		}
	}
}
