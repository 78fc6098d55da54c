package commands

import (
	"sync"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Bounds on the commands that have no answer yet, beside the queue's length.
const (
	maxOpenBytes = 128 << 20
	maxWaiting   = 16384
)

// queue admits commands to the writer, or refuses them at once.
type queue struct {
	commands chan *command

	mu        sync.Mutex
	closed    bool
	paused    error
	openBytes int
	waiting   int
}

func newQueue(length int) *queue {
	return &queue{commands: make(chan *command, length)}
}

func (q *queue) admit(c *command) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return errStopping
	case q.paused != nil:
		return q.paused
	case len(q.commands) == cap(q.commands):
		return overloaded("%d commands are queued", cap(q.commands))
	case q.openBytes+c.size > maxOpenBytes:
		return overloaded("%d bytes of commands are open", q.openBytes)
	case c.wait > 0 && q.waiting == maxWaiting:
		return overloaded("%d commands are waiting for their goal", maxWaiting)
	}
	q.count(c, +1)
	q.commands <- c
	return nil
}

func overloaded(format string, amount int) error {
	return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the server is overloaded: "+format+". This one was not applied; try again later", amount)
}

// release takes an answered command off the bounds.
func (q *queue) release(c *command) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.count(c, -1)
}

func (q *queue) count(c *command, sign int) {
	q.openBytes += sign * c.size
	if c.wait > 0 {
		q.waiting += sign
	}
}

// take waits for a command, or returns nil at the alarm. It reports false once the queue is closed and empty.
func (q *queue) take(alarm <-chan time.Time) (*command, bool) {
	select {
	case c, open := <-q.commands:
		return c, open
	case <-alarm:
		return nil, true
	}
}

// poll returns nil if no command is queued.
func (q *queue) poll() *command {
	select {
	case c := <-q.commands:
		return c
	default:
		return nil
	}
}

// pause refuses new commands with err, until it is called with nil.
func (q *queue) pause(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.paused = err
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.closed = true
		close(q.commands)
	}
}
