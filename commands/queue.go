package commands

import (
	"fmt"
	"sync"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Bounds on the commands that have no answer yet, beside the queue's length.
const (
	maxOpenBytes = 128 << 20
	maxWaiting   = 16384
)

// queue admits commands to the writer, or refuses them at once. A tenant's tokens get only a
// share of each bound, so its flood is refused while others are still let in, and soon served.
type queue struct {
	commands chan *command
	// arrivals has the objects that the newest of them name, or some of those.
	arrivals chan kinds.Ref
	// These count the commands that have no answer yet: those of tokens that do not wait, all that do, and their bytes.
	open, waiting, bytes *access.Shares

	mu     sync.Mutex
	closed bool
	paused error
}

func newQueue(length int) *queue {
	return &queue{
		commands: make(chan *command, length), arrivals: make(chan kinds.Ref, maxBatchCommands), open: access.NewShares(length, access.Strict),
		waiting: access.NewShares(maxWaiting, access.Strict), bytes: access.NewShares(maxOpenBytes, access.Strict),
	}
}

func (q *queue) admit(c *command) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	tenant := c.caller.Tenant()
	switch places := q.placesOf(c); {
	case q.closed:
		return errStopping
	case q.paused != nil:
		return q.paused
	case len(q.commands) == cap(q.commands):
		return overloaded("", "%d commands are queued", cap(q.commands))
	case !q.bytes.Take(tenant, c.size):
		return overloaded(tenant, "%d bytes of commands are open", q.bytes.Used())
	case places != nil && !places.Take(tenant, 1):
		q.bytes.Give(tenant, c.size)
		if places == q.waiting {
			return overloaded(tenant, "%d commands are waiting for their goal", places.Used())
		}
		return overloaded(tenant, "%d commands are open", places.Used())
	}
	c.queued = c.arrived
	q.commands <- c
	select {
	case q.arrivals <- c.ref:
	default:
	}
	return nil
}

// placesOf is nil for a command that only the queue's length binds.
func (q *queue) placesOf(c *command) *access.Shares {
	switch {
	case c.wait > 0:
		return q.waiting
	case c.caller.Tenant() != "":
		return q.open
	}
	return nil
}

func overloaded(tenant, format string, amount int) error {
	cause := fmt.Sprintf(format, amount)
	if tenant != "" {
		cause += fmt.Sprintf(", and tenant %q has its share of that", tenant)
	}
	return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the server is overloaded: %s. This one was not applied; try again later", cause)
}

// release takes an answered command off the bounds.
func (q *queue) release(c *command) {
	q.bytes.Give(c.caller.Tenant(), c.size)
	if places := q.placesOf(c); places != nil {
		places.Give(c.caller.Tenant(), 1)
	}
}

// again queues a command that was admitted before, and is still on the bounds.
func (q *queue) again(c *command) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return errStopping
	case len(q.commands) == cap(q.commands):
		return errUntaken
	}
	q.commands <- c
	return nil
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
