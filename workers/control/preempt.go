package control

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// preemptAfter is how long an actor waits for a slot to come free without harm to anyone.
	preemptAfter = time.Second
	// preemptInterval spaces the searches for victims, each of which reads all actors on the full workers.
	preemptInterval = 250 * time.Millisecond
	// preemptBackoff is how long a preempted tenant's held actors evict nobody. They would
	// otherwise take the slot back between any two requests of the other tenant.
	preemptBackoff = 10 * time.Second
)

// backsOff reports whether an actor must evict nobody for now; see preemptBackoff.
func (p *placer) backsOff(w waitingActor) bool {
	return len(w.actor.GetStatus().GetHolds()) > 0 && time.Since(p.preempted[w.ref.Tenant]) < preemptBackoff
}

// preempt takes slots from tenants that have more than their share, for actors for which no idle one can be evicted.
// Promised counts, by tenant, the slots that are coming free.
func (p *placer) preempt(ctx context.Context, unserved []waitingActor, choices map[string]placement.Result, promised map[string]int) {
	now := p.Store.Now()
	unserved = slices.DeleteFunc(unserved, func(w waitingActor) bool { return now.Sub(w.since) < preemptAfter })
	if len(unserved) == 0 || time.Since(p.lastPreempt) < preemptInterval {
		return
	}
	p.lastPreempt = time.Now()
	maps.DeleteFunc(p.preempted, func(_ string, at time.Time) bool { return time.Since(at) >= preemptBackoff })
	var victims []*v1.Actor
	if p.Store.Read(func(s views.State) { victims = victimsFor(s.ActorsOn, unserved, choices, promised, now) }) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for _, victim := range victims {
		ref, status := kinds.RefOf(victim), victim.GetStatus()
		in := p.ingress(status.GetWorker())
		if in == nil {
			continue
		}
		p.preempted[ref.Tenant] = time.Now()
		calls.Go(func() {
			// After a refusal the next poll tries again.
			if in.Preempt(ctx, victim.GetMetadata().GetUid(), status.GetAttempt()) == nil {
				p.Logger.Info("an actor gave its slot to another tenant", zap.Stringer("actor", ref))
			}
		})
	}
	calls.Wait()
}

// victimsFor chooses at most one actor to preempt for each unserved one.
func victimsFor(
	actorsOn func(worker string) []*v1.Actor, unserved []waitingActor,
	choices map[string]placement.Result, promised map[string]int, now time.Time,
) (victims []*v1.Actor) {
	holders, hopeless := map[string][]*v1.Actor{}, map[string]bool{}
	for _, w := range unserved {
		if hopeless[w.need] {
			continue
		}
		var rivals []*v1.Actor
		for _, worker := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(choices[w.need].Full...)))) {
			if _, known := holders[worker]; !known {
				holders[worker] = slices.DeleteFunc(actorsOn(worker), func(actor *v1.Actor) bool {
					status := actor.GetStatus()
					return status.GetWorker() != worker || status.GetState() != v1.Actor_RUNNING && status.GetState() != v1.Actor_RESUMING
				})
			}
			rivals = append(rivals, holders[worker]...)
		}
		demand := placement.Preemption{Tenant: w.ref.Tenant, Promised: promised[w.ref.Tenant], Short: choices[w.need].Short}
		victim := demand.Victim(rivals, now)
		if victim == nil {
			hopeless[w.need] = true
			continue
		}
		worker := victim.GetStatus().GetWorker()
		holders[worker] = slices.DeleteFunc(holders[worker], func(actor *v1.Actor) bool { return actor == victim })
		victims = append(victims, victim)
		promised[w.ref.Tenant]++
	}
	return victims
}
