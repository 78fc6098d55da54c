package commands

import (
	"cmp"
	"slices"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/kinds"
)

// maxSurveyed bounds the waiters that a survey names.
const maxSurveyed = 100

// survey finds who waits in the queues of an object: queue by queue, each from its front.
func (l *waitlist) survey(ref kinds.Ref) (found decision.Place) {
	var queues []*claimQueue
	for _, q := range l.queues {
		if q.ref == ref {
			queues = append(queues, q)
		}
	}
	slices.SortFunc(queues, func(a, b *claimQueue) int { return cmp.Compare(a.line, b.line) })
	now := time.Now()
	for _, q := range queues {
		for _, p := range q.places {
			if !p.counts(now) {
				continue
			}
			if found.Ahead++; found.Ahead <= maxSurveyed {
				found.Waiters = append(found.Waiters, decision.Waiter{Claim: p.claim, Waited: now.Sub(p.since)})
			}
		}
	}
	return found
}
