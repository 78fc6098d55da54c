package protocol

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Pipe returns the two ends of a session within one process. Messages are handed over as they are.
//
// Send never blocks. While the other end is in Dispatch, Send is a direct call of its handler; until then
// messages wait, which the steps of a join bound. Timeouts are ignored, since neither end can fail alone.
func Pipe() (ServerConn, WorkerConn) {
	downs, ups := newMailbox[*v1.LinkDown](), newMailbox[*v1.LinkUp]()
	return pipeEnd[*v1.LinkDown, *v1.LinkUp]{downs, ups}, pipeEnd[*v1.LinkUp, *v1.LinkDown]{ups, downs}
}

type pipeEnd[Out, In proto.Message] struct {
	out *mailbox[Out]
	in  *mailbox[In]
}

// mailbox is one direction of a pipe.
type mailbox[T proto.Message] struct {
	// changed wakes the receiver after a message or the close.
	changed chan struct{}

	// mu is held while handle runs, which keeps the messages in order.
	mu      sync.Mutex
	waiting []T
	handle  func(T)
	// closed is nil while the pipe is open.
	closed error
}

func newMailbox[T proto.Message]() *mailbox[T] { return &mailbox[T]{changed: make(chan struct{}, 1)} }

func (p pipeEnd[Out, In]) Send(_ context.Context, message Out, _ time.Duration) error {
	m := p.out
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed != nil:
		return m.closed
	case m.handle != nil:
		m.handle(message)
	default:
		m.waiting = append(m.waiting, message)
		m.notify()
	}
	return nil
}

func (p pipeEnd[Out, In]) Receive(ctx context.Context, _ time.Duration) (In, error) {
	for {
		message, found, err := p.in.take()
		if found || err != nil {
			return message, err
		}
		select {
		case <-ctx.Done():
			return message, ctx.Err()
		case <-p.in.changed:
		}
	}
}

func (p pipeEnd[Out, In]) Dispatch(ctx context.Context, timeout time.Duration, handle func(In)) error {
	p.in.setHandler(handle)
	defer p.in.setHandler(nil)
	_, err := p.Receive(ctx, timeout) // the handler takes every message, so this waits for the end
	return err
}

func (p pipeEnd[Out, In]) Close(reason CloseReason) {
	p.in.close(io.ErrClosedPipe)
	if reason == Finished {
		p.out.close(ErrFinished)
	} else {
		p.out.close(io.ErrClosedPipe)
	}
}

// take returns the messages that were sent before the close, and only then the error.
func (m *mailbox[T]) take() (message T, found bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.waiting) == 0 {
		return message, false, m.closed
	}
	message, m.waiting = m.waiting[0], m.waiting[1:]
	return message, true, nil
}

// setHandler first gives the handler the messages that wait.
func (m *mailbox[T]) setHandler(handle func(T)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handle = handle
	if handle == nil {
		return
	}
	for _, message := range m.waiting {
		handle(message)
	}
	m.waiting = nil
}

func (m *mailbox[T]) close(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = cmp.Or(m.closed, err)
	m.notify()
}

func (m *mailbox[T]) notify() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
