package decision

import (
	"time"

	"github.com/roost/roost/projections/views"
)

// Claim is a command's request to wait for an object of an ordered index.
// The writer keeps one first-in, first-out queue for each index, only in memory.
type Claim struct {
	// Line names the ordered index to wait for.
	Line views.Mark
	// Ticket, if given, keeps the caller's position from one command to the next.
	Ticket string
	// Withdraw gives up the ticket's position.
	Withdraw bool
	// Survey asks who waits for the command's object. The other fields are then ignored.
	Survey bool
	// Who is the caller, as a list of waiters shows it.
	Who string
	// What is what the caller waits for, as a list of waiters shows it.
	What string
}

// Waiter is a caller in a queue.
type Waiter struct {
	Claim
	Waited time.Duration
}

// Place is where a command stands in its queue.
type Place struct {
	Ahead, Behind int
	// New is set if this command brought its ticket to the queue.
	New bool
	// Patient is set if the command will wait when it is unserved, so that nobody would see the refusal.
	Patient bool
	Waited  time.Duration
	// Waiters has the first few waiters, for a command that asks for them. Ahead then counts them all.
	Waiters []Waiter
}
