package commands

import (
	"fmt"
	"sync"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// These bound the open commands, which are those that have been admitted and have no answer yet.
const (
	// MaxOpenBytes is for the bodies of all open commands.
	MaxOpenBytes = 128 << 20
	// maxWaiting is for the number of those that have a `wait`.
	maxWaiting = 16384
)

// queue admits commands to the writer, or refuses them at once. A tenant's tokens get only a share
// of each bound, so a flood from one tenant is refused while the others are still admitted and soon served.
type queue struct {
	commands chan *command
	// prefetch has the objects that the queued commands name, as a hint for the cache. It drops those that do not fit.
	prefetch chan kinds.Ref
	// open counts tenants' open commands without a `wait`, waiting everyone's with one, and bytes the bodies of all.
	open, waiting, bytes *access.Shares

	mu     sync.Mutex
	closed bool
	paused error
}

func newQueue(length int) *queue {
	return &queue{
		commands: make(chan *command, length),
		prefetch: make(chan kinds.Ref, maxBatchCommands),
		open:     access.NewShares(length, access.Strict),
		waiting:  access.NewShares(maxWaiting, access.Strict),
		bytes:    access.NewShares(MaxOpenBytes, access.Strict),
	}
}

func (q *queue) admit(c *command) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	tenant := c.caller.Tenant()
	switch shares := q.sharesFor(c); {
	case q.closed:
		return ErrStopping
	case q.paused != nil:
		return q.paused
	case len(q.commands) == cap(q.commands):
		return serverOverloaded("", "%d commands are queued", cap(q.commands))
	case !q.bytes.Take(tenant, c.size):
		return serverOverloaded(tenant, "%d bytes of commands are open", q.bytes.Used())
	case shares != nil && !shares.Take(tenant, 1):
		q.bytes.Give(tenant, c.size)
		if shares == q.waiting {
			return serverOverloaded(tenant, "%d commands are waiting for their goal", shares.Used())
		}
		return serverOverloaded(tenant, "%d commands are open", shares.Used())
	}
	c.queued = c.arrived
	q.commands <- c
	select {
	case q.prefetch <- c.ref:
	default:
	}
	return nil
}

// sharesFor returns the count that a command is in, or nil if only the queue's length bounds it.
func (q *queue) sharesFor(c *command) *access.Shares {
	switch {
	case c.wait > 0:
		return q.waiting
	case c.caller.Tenant() != "":
		return q.open
	}
	return nil
}

func serverOverloaded(tenant, format string, amount int) error {
	cause := fmt.Sprintf(format, amount)
	if tenant != "" {
		cause += fmt.Sprintf(", and tenant %q has its share of that", tenant)
	}
	return overloadError("the server is overloaded: %s. This one was not applied; try again later", cause)
}

// overloadError refuses a command that is safe to send again. Callers know that by the error's reason.
func overloadError(format string, args ...any) error {
	return apierr.Because(v1.Error_OVERLOADED, "", apierr.New(v1.Error_RESOURCE_EXHAUSTED, format, args...))
}

// release takes an answered command off the bounds.
func (q *queue) release(c *command) {
	q.bytes.Give(c.caller.Tenant(), c.size)
	if shares := q.sharesFor(c); shares != nil {
		shares.Give(c.caller.Tenant(), 1)
	}
}

// readmit queues a command that was admitted before, and so still counts against the bounds.
func (q *queue) readmit(c *command) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return ErrStopping
	case len(q.commands) == cap(q.commands):
		return errWriterChanged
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
