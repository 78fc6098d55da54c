package decision

import (
	"time"

	"github.com/roost/roost/projections/views"
)

// QueueRequest is a command's request to wait for an object of an ordered index.
// The writer keeps one first-in, first-out queue for each index, only in memory.
type QueueRequest struct {
	// Index names the ordered index to wait for.
	Index views.Key
	// Ticket, if given, keeps the caller's position from one command to the next.
	Ticket string
	// Withdraw gives up the ticket's position.
	Withdraw bool
	// ListWaiters asks who waits for the command's object. The other fields are then ignored.
	ListWaiters bool
	// Who is the caller, as a list of waiters shows it.
	Who string
	// What is what the caller waits for, as a list of waiters shows it.
	What string
}

// Waiter is a caller in a queue.
type Waiter struct {
	QueueRequest
	Waited time.Duration
}

// QueuePosition is where a command stands in its queue.
type QueuePosition struct {
	Ahead, Behind int
	// New is set if this command brought its ticket to the queue.
	New bool
	// WillWait is set if the command will wait when it is unserved, so that nobody would see the refusal.
	WillWait bool
	Waited   time.Duration
	// Waiters has the first few waiters, for a command that asks for them. Ahead then counts them all.
	Waiters []Waiter
}
