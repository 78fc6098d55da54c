package commands

import (
	"slices"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// Beyond maxPlaces, in all queues, a refused caller keeps no place.
	maxPlaces = 32768
	// A ticket that comes back within forgetAfter of its lapse has its old place.
	forgetAfter = time.Minute
	// minSweepSpacing bounds what many deadlines in a row cost.
	minSweepSpacing = 10 * time.Millisecond
)

var errWithdrawn = apierr.New(v1.Error_CANCELLED, "the caller gave up its place in the queue")

// waitlist has the queues of claims. Only the writer's goroutine uses it.
type waitlist struct {
	ticketTTL time.Duration
	queues    map[views.Mark]*claimQueue
	places    int
	// stirred queues may be able to serve the first command that they hold.
	stirred map[*claimQueue]bool
	// holding has the queues with held commands, by the object that those name.
	holding map[kinds.Ref][]*claimQueue
	// ending commands have to be answered now.
	ending []*command
	// due is the next sweep, or zero.
	due time.Time
}

type claimQueue struct {
	line     views.Mark
	ref      kinds.Ref
	places   []*place
	byTicket map[ticket]*place
	held     int
}

// ticket is a request's id or, for a caller who gave none, its command's.
type ticket struct {
	request string
	command receiptKey
}

// place is one caller's. It has more than one command if that caller retries while it waits.
type place struct {
	queue            *claimQueue
	ticket           ticket
	claim            decision.Claim
	since, keptUntil time.Time
	held             []*command
}

func (p *place) counts(now time.Time) bool {
	return now.Before(p.keptUntil) || slices.ContainsFunc(p.held, func(c *command) bool { return !c.hungUp() })
}

func (c *command) hungUp() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

func newWaitlist(ticketTTL time.Duration) *waitlist {
	return &waitlist{ticketTTL: ticketTTL, queues: map[views.Mark]*claimQueue{}, stirred: map[*claimQueue]bool{}, holding: map[kinds.Ref][]*claimQueue{}}
}

// enter gives a claim its place, which hold or leave must then settle.
func (l *waitlist) enter(c *command) decision.Place {
	if c.claim.Survey {
		return l.survey(c.ref)
	}
	if c.claim.Line == "" {
		return decision.Place{}
	}
	if c.claim.Withdraw {
		l.withdraw(c.claim)
		return decision.Place{}
	}
	if c.hungUp() {
		c.dismissed, c.result = true, result{err: errWithdrawn}
	}
	now := time.Now()
	found := decision.Place{Patient: now.Before(c.deadline())}
	if c.place == nil {
		found.New = l.join(c, now) && c.claim.Ticket != ""
	}
	found.Waited = now.Sub(c.place.since)
	count := &found.Ahead
	for _, p := range c.place.queue.places {
		if p == c.place {
			count = &found.Behind
		} else if p.counts(now) {
			*count++
		}
	}
	return found
}

func (c *command) deadline() time.Time { return c.arrived.Add(c.wait) }

// join reports whether the command needed a new place.
func (l *waitlist) join(c *command, now time.Time) bool {
	q := l.queues[c.claim.Line]
	if q == nil {
		q = &claimQueue{line: c.claim.Line, ref: c.ref, byTicket: map[ticket]*place{}}
		l.queues[q.line] = q
	}
	own := ticket{request: c.claim.Ticket}
	if own.request == "" && c.id != "" {
		own.command = c.receiptKey()
	}
	c.place = q.byTicket[own]
	isNew := c.place == nil
	if isNew {
		c.place = &place{queue: q, ticket: own, claim: c.claim, since: now}
		q.places, l.places = append(q.places, c.place), l.places+1
	}
	if own != (ticket{}) {
		q.byTicket[own] = c.place
	}
	c.place.held = append(c.place.held, c)
	if q.held++; q.held == 1 {
		l.holding[q.ref] = append(l.holding[q.ref], q)
	}
	return isNew
}

// hold keeps an unserved command until its queue is stirred or its wait is over.
func (l *waitlist) hold(c *command) { l.sweepBy(c.deadline()) }

// leave takes a command that has its answer out of its queue. If it is unserved, its ticket stays.
func (l *waitlist) leave(c *command, unserved bool) {
	p := c.place
	if p == nil {
		return
	}
	q := p.queue
	c.place, p.held, p.keptUntil = nil, without(p.held, c), time.Time{}
	if q.held--; q.held > 0 {
		l.stirred[q] = true
	} else if l.holding[q.ref] = without(l.holding[q.ref], q); len(l.holding[q.ref]) == 0 {
		delete(l.holding, q.ref)
	}
	if unserved && p.ticket.request != "" && l.places <= maxPlaces {
		p.keptUntil = time.Now().Add(l.ticketTTL)
		l.sweepBy(p.keptUntil)
	} else if len(p.held) == 0 {
		l.remove(p)
	}
}

func (l *waitlist) remove(p *place) {
	q := p.queue
	delete(q.byTicket, p.ticket)
	if q.places, l.places = without(q.places, p), l.places-1; len(q.places) == 0 {
		delete(l.queues, q.line)
	}
}

func (l *waitlist) withdraw(claim decision.Claim) {
	q := l.queues[claim.Line]
	if q == nil {
		return
	}
	p := q.byTicket[ticket{request: claim.Ticket}]
	if p == nil {
		return
	}
	for _, c := range p.held {
		c.dismissed, c.result, l.ending = true, result{err: errWithdrawn}, append(l.ending, c)
	}
	if l.stirred[q] = true; len(p.held) == 0 {
		l.remove(p)
	}
}

// stir takes note of a command's events: the object that it named, and the lines that grew.
func (l *waitlist) stir(ref kinds.Ref, lines []views.Mark) {
	for _, q := range l.holding[ref] {
		l.stirred[q] = true
	}
	for _, line := range lines {
		if q := l.queues[line]; q != nil {
			l.stirred[q] = true
		}
	}
}

// next returns a held command that has to be decided again, or nil. Where the first of a
// queue is still unserved the others are too, and where it is served the queue is stirred anew.
func (l *waitlist) next() *command {
	if l.untilDue() <= 0 {
		l.sweep(time.Now())
	}
	for q := range l.stirred {
		delete(l.stirred, q)
		if i := slices.IndexFunc(q.places, func(p *place) bool { return len(p.held) > 0 }); i >= 0 {
			return q.places[i].held[0]
		}
	}
	for len(l.ending) > 0 {
		c := l.ending[0]
		if l.ending = l.ending[1:]; c.place != nil {
			return c
		}
	}
	return nil
}

func (l *waitlist) untilDue() time.Duration {
	if l.due.IsZero() {
		return MaxWait
	}
	return time.Until(l.due)
}

func (l *waitlist) sweepBy(due time.Time) {
	if l.due.IsZero() || due.Before(l.due) {
		l.due = due
	}
}

// sweep ends the waits that are over, and lets those behind a lapsed ticket move up.
func (l *waitlist) sweep(now time.Time) {
	l.due, l.ending = time.Time{}, slices.DeleteFunc(l.ending, func(c *command) bool { return !c.dismissed })
	for _, q := range l.queues {
		l.stirred[q] = true
		for _, p := range slices.Clone(q.places) {
			l.sweepPlace(p, now)
		}
	}
	if soonest := now.Add(minSweepSpacing); !l.due.IsZero() && l.due.Before(soonest) {
		l.due = soonest
	}
}

func (l *waitlist) sweepPlace(p *place, now time.Time) {
	for _, c := range p.held {
		if now.Before(c.deadline()) {
			l.sweepBy(c.deadline())
		} else {
			l.ending = append(l.ending, c)
		}
	}
	switch forget := p.keptUntil.Add(forgetAfter); {
	case len(p.held) > 0:
	case now.Before(p.keptUntil):
		l.sweepBy(p.keptUntil)
	case now.Before(forget):
		l.sweepBy(forget)
	default:
		l.remove(p)
	}
}

// all returns every held command.
func (l *waitlist) all() (held []*command) {
	for _, q := range l.queues {
		for _, p := range q.places {
			held = append(held, p.held...)
		}
	}
	return held
}

func without[T comparable](all []T, unwanted T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == unwanted })
}
