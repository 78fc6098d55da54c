package fleet

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/protocol"
)

// network is one worker's transport to whichever fleet is current. Its delays and drops follow from its seed.
type network struct {
	// Service is nil, since the fake agent makes no calls.
	protocol.Service
	world *world
	name  string
	seed  uint64
	// maxDelay bounds the delay of a message, and dropRate is the chance that one is the first that a connection loses.
	maxDelay time.Duration
	dropRate float64
	// down loses every message and refuses every dial. Healed turns delays and drops off.
	down, healed atomic.Bool
	dials        atomic.Uint64
}

func (n *network) FailOver() {}

func (n *network) Dial(context.Context) (protocol.WorkerConn, error) {
	dial := n.dials.Add(1)
	if n.down.Load() {
		return nil, apierr.New(v1.Error_UNAVAILABLE, "the network is down")
	}
	ups, downs := newWire[*v1.LinkUp](n, 2*dial), newWire[*v1.LinkDown](n, 2*dial+1)
	who := applicant{name: n.name, remoteAddress: "127.0.0.1:1", serves: func(string) bool { return true }}
	go n.world.fleet.Load().serve(newFakeConn(downs, ups), who)
	return newFakeConn(ups, downs), nil
}

// wire is one direction of a connection. Like TCP it keeps the order, so once it has lost a message, none arrives any more.
type wire[T proto.Message] struct {
	network *network
	packets chan packet[T]

	mu     sync.Mutex
	random *rand.Rand
	broken bool
}

// packet is a message or, with err, the close of the connection.
type packet[T proto.Message] struct {
	message T
	err     error
	due     time.Time
}

// wireCapacity is how many messages can be under way before a sender has to wait.
const wireCapacity = 256

func newWire[T proto.Message](n *network, stream uint64) *wire[T] {
	return &wire[T]{network: n, packets: make(chan packet[T], wireCapacity), random: rand.New(rand.NewPCG(n.seed, stream))}
}

// transit returns when the next packet arrives, if it does.
func (w *wire[T]) transit() (due time.Time, arrives bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, delay := w.network, time.Millisecond
	if !n.healed.Load() {
		// Most packets are quick, and a few take nearly maxDelay.
		delay += time.Duration(float64(n.maxDelay) * math.Pow(w.random.Float64(), 6))
		w.broken = w.broken || w.random.Float64() < n.dropRate
	}
	w.broken = w.broken || n.down.Load()
	return time.Now().Add(delay), !w.broken
}

// fakeConn is one end of two wires.
type fakeConn[Out, In proto.Message] struct {
	out    *wire[Out]
	in     *wire[In]
	once   sync.Once
	closed chan struct{}
}

func newFakeConn[Out, In proto.Message](out *wire[Out], in *wire[In]) *fakeConn[Out, In] {
	return &fakeConn[Out, In]{out: out, in: in, closed: make(chan struct{})}
}

func (c *fakeConn[Out, In]) Send(ctx context.Context, message Out, timeout time.Duration) error {
	if waits.IsClosed(c.closed) || ctx.Err() != nil {
		return net.ErrClosed
	}
	due, arrives := c.out.transit()
	if !arrives {
		return nil
	}
	select {
	case c.out.packets <- packet[Out]{message: proto.CloneOf(message), due: due}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(timeout):
		return os.ErrDeadlineExceeded
	}
}

func (c *fakeConn[Out, In]) Receive(ctx context.Context, timeout time.Duration) (message In, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case next := <-c.in.packets:
		if err := waits.Sleep(ctx, time.Until(next.due)); err != nil {
			return message, err
		}
		return next.message, next.err
	case <-c.closed:
		return message, net.ErrClosed
	case <-ctx.Done():
		return message, ctx.Err()
	}
}

func (c *fakeConn[Out, In]) Dispatch(ctx context.Context, timeout time.Duration, handle func(In)) error {
	for {
		message, err := c.Receive(ctx, timeout)
		if err != nil {
			return err
		}
		handle(message)
	}
}

func (c *fakeConn[Out, In]) Close(reason protocol.CloseReason) {
	c.once.Do(func() {
		close(c.closed)
		due, arrives := c.out.transit()
		last := packet[Out]{err: io.EOF, due: due}
		if reason == protocol.Finished {
			last.err = protocol.ErrFinished
		}
		if arrives {
			select {
			case c.out.packets <- last:
			default: // the other end finds out by its timeout
			}
		}
	})
}
