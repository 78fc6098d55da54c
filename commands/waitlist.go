package commands

import (
	"cmp"
	"slices"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// Beyond maxWaitEntries, in all queues together, a refused caller loses its position.
	maxWaitEntries = 32768
	// A ticket that comes back within forgetAfter of its expiry has its old position.
	forgetAfter = time.Minute
	// minSweepSpacing bounds what many deadlines in a row cost.
	minSweepSpacing = 10 * time.Millisecond
	// maxListedWaiters bounds the waiters that one reply names.
	maxListedWaiters = 100
)

var errWithdrawn = apierr.New(v1.Error_CANCELLED, "the caller gave up its place in the queue")

// waitlist has the callers who wait for an object of an ordered index, in one first-in, first-out queue for each index.
// Their commands are held here, and decided again when the queue may be able to move. A verb says whether and where its
// commands wait. The waitlist is only in memory, and only the writer's goroutine uses it.
type waitlist struct {
	ticketTTL time.Duration
	queues    map[views.Key]*waitQueue
	// entries counts those of all queues.
	entries int
	// dirty has the queues that may be able to serve the first command that they hold.
	dirty map[*waitQueue]bool
	// byObject has the queues that hold commands, by the object that those name.
	byObject map[kinds.Ref][]*waitQueue
	// ending has the commands that must be answered now.
	ending []*command
	// nextSweep is zero if no sweep is due.
	nextSweep time.Time
}

type waitQueue struct {
	index    views.Key
	ref      kinds.Ref
	entries  []*waitEntry
	byTicket map[ticket]*waitEntry
	// held counts the commands of all entries.
	held int
}

// ticket tells a caller who comes back. It is the request's id or, for a caller who gave none, the command's.
type ticket struct {
	request string
	command receiptKey
}

// waitEntry is one caller's position. It holds more than one command if that caller retries while it waits,
// and none between the polls of a caller with a ticket.
type waitEntry struct {
	queue            *waitQueue
	ticket           ticket
	wants            decision.QueueRequest
	since, keptUntil time.Time
	held             []*command
}

// live reports whether the caller is still there, so that those behind it have to wait.
func (e *waitEntry) live(now time.Time) bool {
	return now.Before(e.keptUntil) || slices.ContainsFunc(e.held, func(c *command) bool { return !c.hungUp() })
}

func newWaitlist(ticketTTL time.Duration) *waitlist {
	return &waitlist{
		ticketTTL: ticketTTL,
		queues:    map[views.Key]*waitQueue{},
		dirty:     map[*waitQueue]bool{},
		byObject:  map[kinds.Ref][]*waitQueue{},
	}
}

// enter puts a command in its queue, if it has one, and returns its position. After the decision, call hold or leave.
func (l *waitlist) enter(c *command) decision.QueuePosition {
	switch {
	case c.wants.ListWaiters:
		return l.listWaiters(c.ref)
	case c.wants.Index == "":
		return decision.QueuePosition{}
	case c.wants.Withdraw:
		l.withdraw(c.wants)
		return decision.QueuePosition{}
	}
	if c.hungUp() {
		c.reject(errWithdrawn)
	}
	now := time.Now()
	position := decision.QueuePosition{WillWait: now.Before(c.deadline())}
	if c.entry == nil {
		position.New = l.join(c, now) && c.wants.Ticket != ""
	}
	position.Waited = now.Sub(c.entry.since)
	count := &position.Ahead
	for _, e := range c.entry.queue.entries {
		if e == c.entry {
			count = &position.Behind
		} else if e.live(now) {
			*count++
		}
	}
	return position
}

// join reports whether the command needed a new entry.
func (l *waitlist) join(c *command, now time.Time) bool {
	q := l.queues[c.wants.Index]
	if q == nil {
		q = &waitQueue{index: c.wants.Index, ref: c.ref, byTicket: map[ticket]*waitEntry{}}
		l.queues[q.index] = q
	}
	own := ticket{request: c.wants.Ticket}
	if own.request == "" && c.id != "" {
		own.command = c.receiptKey()
	}
	c.entry = q.byTicket[own]
	isNew := c.entry == nil
	if isNew {
		c.entry = &waitEntry{queue: q, ticket: own, wants: c.wants, since: now}
		q.entries = append(q.entries, c.entry)
		l.entries++
	}
	if own != (ticket{}) {
		q.byTicket[own] = c.entry
	}
	c.entry.held = append(c.entry.held, c)
	q.held++
	if q.held == 1 {
		l.byObject[q.ref] = append(l.byObject[q.ref], q)
	}
	return isNew
}

// hold keeps an unserved command until its queue is dirty or its wait is over.
func (l *waitlist) hold(c *command) { l.sweepBy(c.deadline()) }

// leave takes a command that has its answer out of its queue. If it is unserved, its ticket keeps the position.
func (l *waitlist) leave(c *command, unserved bool) {
	e := c.entry
	if e == nil {
		return
	}
	c.entry = nil
	e.held = without(e.held, c)
	e.keptUntil = time.Time{}

	q := e.queue
	q.held--
	if q.held > 0 {
		l.dirty[q] = true
	} else {
		l.byObject[q.ref] = without(l.byObject[q.ref], q)
		if len(l.byObject[q.ref]) == 0 {
			delete(l.byObject, q.ref)
		}
	}

	if unserved && e.ticket.request != "" && l.entries <= maxWaitEntries {
		e.keptUntil = time.Now().Add(l.ticketTTL)
		l.sweepBy(e.keptUntil)
	} else if len(e.held) == 0 {
		l.remove(e)
	}
}

func (l *waitlist) remove(e *waitEntry) {
	q := e.queue
	delete(q.byTicket, e.ticket)
	q.entries = without(q.entries, e)
	l.entries--
	if len(q.entries) == 0 {
		delete(l.queues, q.index)
	}
}

// withdraw gives up a ticket's position, and ends the commands that wait with it.
func (l *waitlist) withdraw(wants decision.QueueRequest) {
	q := l.queues[wants.Index]
	if q == nil {
		return
	}
	e := q.byTicket[ticket{request: wants.Ticket}]
	if e == nil {
		return
	}
	for _, c := range e.held {
		c.reject(errWithdrawn)
		l.ending = append(l.ending, c)
	}
	l.dirty[q] = true
	if len(e.held) == 0 {
		l.remove(e)
	}
}

// listWaiters finds who waits in the queues of an object: queue by queue, each from its head.
func (l *waitlist) listWaiters(ref kinds.Ref) (found decision.QueuePosition) {
	var queues []*waitQueue
	for _, q := range l.queues {
		if q.ref == ref {
			queues = append(queues, q)
		}
	}
	slices.SortFunc(queues, func(a, b *waitQueue) int { return cmp.Compare(a.index, b.index) })
	now := time.Now()
	for _, q := range queues {
		for _, e := range q.entries {
			if !e.live(now) {
				continue
			}
			found.Ahead++
			if found.Ahead <= maxListedWaiters {
				found.Waiters = append(found.Waiters, decision.Waiter{QueueRequest: e.wants, Waited: now.Sub(e.since)})
			}
		}
	}
	return found
}

// notify marks the queues dirty that a command's events may let move: those of its object, and those of the indexes that grew.
func (l *waitlist) notify(ref kinds.Ref, grown []views.Key) {
	for _, q := range l.byObject[ref] {
		l.dirty[q] = true
	}
	for _, index := range grown {
		if q := l.queues[index]; q != nil {
			l.dirty[q] = true
		}
	}
}

// next returns a held command that has to be decided again, or nil. Of a dirty queue it returns only the first:
// if that is still unserved the others are too, and if it is served the queue is dirty again.
func (l *waitlist) next() *command {
	if l.untilSweep() <= 0 {
		l.sweep(time.Now())
	}
	for q := range l.dirty {
		delete(l.dirty, q)
		if i := slices.IndexFunc(q.entries, func(e *waitEntry) bool { return len(e.held) > 0 }); i >= 0 {
			return q.entries[i].held[0]
		}
	}
	for len(l.ending) > 0 {
		c := l.ending[0]
		l.ending = l.ending[1:]
		if c.entry != nil {
			return c
		}
	}
	return nil
}

func (l *waitlist) untilSweep() time.Duration {
	if l.nextSweep.IsZero() {
		return MaxWait
	}
	return time.Until(l.nextSweep)
}

// sweepBy makes sure that there is a sweep at that time or earlier.
func (l *waitlist) sweepBy(due time.Time) {
	if l.nextSweep.IsZero() || due.Before(l.nextSweep) {
		l.nextSweep = due
	}
}

// sweep ends the waits that are over, and lets those behind an expired ticket move up.
func (l *waitlist) sweep(now time.Time) {
	l.nextSweep = time.Time{}
	// The commands whose wait is over are found again below.
	l.ending = slices.DeleteFunc(l.ending, func(c *command) bool { return !c.rejected })
	for _, q := range l.queues {
		l.dirty[q] = true
		for _, e := range slices.Clone(q.entries) {
			l.sweepEntry(e, now)
		}
	}
	if soonest := now.Add(minSweepSpacing); !l.nextSweep.IsZero() && l.nextSweep.Before(soonest) {
		l.nextSweep = soonest
	}
}

func (l *waitlist) sweepEntry(e *waitEntry, now time.Time) {
	for _, c := range e.held {
		if now.Before(c.deadline()) {
			l.sweepBy(c.deadline())
		} else {
			l.ending = append(l.ending, c)
		}
	}
	switch forget := e.keptUntil.Add(forgetAfter); {
	case len(e.held) > 0:
	case now.Before(e.keptUntil):
		l.sweepBy(e.keptUntil)
	case now.Before(forget):
		l.sweepBy(forget)
	default:
		l.remove(e)
	}
}

// all returns every held command.
func (l *waitlist) all() (held []*command) {
	for _, q := range l.queues {
		for _, e := range q.entries {
			held = append(held, e.held...)
		}
	}
	return held
}

func without[T comparable](all []T, unwanted T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == unwanted })
}
