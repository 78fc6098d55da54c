package cluster

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

var errNoWriter = apierr.New(v1.Error_UNAVAILABLE, "this server can reach no writer, so it cannot tell what is current; try again, or another server, or ask for stale=true. `roost status` shows which are up")

// rounds lets all who ask at once share one question. Nobody gets the answer to one that was asked before they came.
type rounds struct {
	run func() (uint64, error)

	mu      sync.Mutex
	next    *round
	running bool
}

type round struct {
	done     chan struct{}
	sequence uint64
	err      error
}

func (r *rounds) join(ctx context.Context) (uint64, error) {
	r.mu.Lock()
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
	}
	joined := r.next
	if !r.running {
		r.running = true
		go r.runAll()
	}
	r.mu.Unlock()
	select {
	case <-joined.done:
		return joined.sequence, joined.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (r *rounds) runAll() {
	for {
		r.mu.Lock()
		current := r.next
		r.next, r.running = nil, current != nil
		r.mu.Unlock()
		if current == nil {
			return
		}
		current.sequence, current.err = r.run()
		close(current.done)
	}
}

// barrier implements projections.Barrier.
func (m *Member) barrier(ctx context.Context) (uint64, error) {
	for {
		if sequence, err := m.barriers.join(ctx); err == nil {
			return sequence, nil
		}
		if waits.Sleep(ctx, retryDelay) != nil {
			return 0, errNoWriter
		}
	}
}

func (m *Member) askWriter(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, m.config.ElectionTimeout)
	defer cancel()
	if term := m.term.Load(); term != nil {
		return term.confirms.join(ctx)
	}
	office := m.roster.writer()
	if office == nil {
		return 0, errNoWriter
	}
	defer context.AfterFunc(office.lasting, cancel)()
	reply, err := m.config.Conn.RequestWithContext(ctx, barrierSubject+office.Server, nil)
	if err != nil {
		return 0, err
	}
	var barrier v1.PeerBarrier
	if proto.Unmarshal(reply.Data, &barrier) != nil || barrier.GetSequence() == 0 {
		return 0, errNoWriter
	}
	return barrier.GetSequence(), nil
}

// serveBarrier needs no bound: each server asks once at a time.
func (m *Member) serveBarrier(request *nats.Msg) {
	go func() {
		var barrier v1.PeerBarrier
		if term := m.term.Load(); term != nil {
			if sequence, err := term.confirms.join(term.lasting); err == nil {
				barrier.Sequence = sequence
			}
		}
		if wire, err := proto.Marshal(&barrier); err == nil {
			_ = request.Respond(wire) // it asks again
		}
	}()
}
