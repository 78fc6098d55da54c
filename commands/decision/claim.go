package decision

import (
	"time"

	"github.com/roost/roost/projections/views"
)

// Claim puts a command in the queue for the objects of a line. Queues are first in,
// first out, and only in the writer's memory.
type Claim struct {
	Line views.Mark
	// Ticket, if given, keeps the caller's place from one command to the next.
	Ticket string
	// Withdraw gives up the ticket's place.
	Withdraw bool
	// Survey, in place of all else, asks who waits for the command's object.
	Survey bool
	// Who and What describe the claim to a survey.
	Who, What string
}

// Waiter is a claim as a survey finds it.
type Waiter struct {
	Claim
	Waited time.Duration
}

// Place is where a claim stands in its queue.
type Place struct {
	Ahead, Behind int
	// New is set if this command brought its ticket to the queue.
	New bool
	// Patient is set if the command will wait, so that nobody would see a refusal.
	Patient bool
	Waited  time.Duration
	// Waiters answers a survey with the first of all that are Ahead.
	Waiters []Waiter
}
