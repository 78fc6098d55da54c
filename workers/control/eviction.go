package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// askTimeout bounds a question to a worker, so that one which hangs holds up a pass only briefly.
	askTimeout = 250 * time.Millisecond
	// slowDeparture is how long an actor may take to give up its slot before that slot is no longer counted on.
	slowDeparture = 250 * time.Millisecond
)

// evictionPlan is what one pass knows of the full workers. Choosing victims uses it up.
type evictionPlan struct {
	// freeing counts, by worker, the slots that will be free soon and are not yet meant for anyone.
	freeing map[string]int
	// idle has the actors that each worker offers for eviction.
	idle map[string][]*v1.IdleActors_Entry
	// atQuota has the tenants that are at their quota of awake actors.
	atQuota map[string]*tenantSlots
}

// tenantSlots is a tenant's actors that hold slots.
type tenantSlots struct {
	running map[string]*v1.ActorStatus // by uid
	freeing int
}

// addTenant records the actors of a tenant that is at its quota, and marks their workers as ones to ask.
func (plan *evictionPlan) addTenant(s views.State, tenant string) {
	c := &tenantSlots{running: map[string]*v1.ActorStatus{}}
	plan.atQuota[tenant] = c
	for _, actor := range s.ActiveActors(tenant) {
		switch status := actor.GetStatus(); {
		case status.GetState() == v1.Actor_RUNNING && !status.GetGolden():
			c.running[actor.GetMetadata().GetUid()] = status
			plan.freeing[status.GetWorker()] = s.FreeingSlots(status.GetWorker())
		case status.GetHoldsSlot() && status.GetState() != v1.Actor_RESUMING && status.GetState() != v1.Actor_RUNNING:
			c.freeing++
		}
	}
}

// takeOwn is take for a tenant at its quota, which no other tenant's actor can help.
func (plan *evictionPlan) takeOwn(c *tenantSlots) (worker string, victim *v1.IdleActors_Entry) {
	if c.freeing > 0 {
		c.freeing--
		return "", nil
	}
	for candidate, entries := range plan.idle {
		for _, idle := range entries {
			if c.running[idle.GetAttempt().GetUid()] != nil && idler(idle, victim) {
				worker, victim = candidate, idle
			}
		}
	}
	// A worker lists only its idlest actors, which may all be other tenants'. Then any of the tenant's
	// is tried, which is safe since a worker refuses to evict one that is busy.
	for uid, status := range c.running {
		if victim == nil {
			attempt := &v1.IngressCall_Attempt{Uid: uid, Attempt: status.GetAttempt()}
			worker, victim = status.GetWorker(), &v1.IdleActors_Entry{Attempt: attempt}
		}
	}
	delete(c.running, victim.GetAttempt().GetUid())
	return worker, victim
}

// evictFor has one idle actor go to sleep for each waiting one that no slot is coming
// free for: the least recently used of all on the workers that would do. If none is idle,
// a tenant with more than its share gives way.
func (p *placer) evictFor(ctx context.Context, waiting []waitingActor) {
	plan := evictionPlan{freeing: map[string]int{}, idle: map[string][]*v1.IdleActors_Entry{}, atQuota: map[string]*tenantSlots{}}
	choices := map[string]placement.Result{}
	// In one read, or a slot that came free between two would be counted by neither.
	err := p.Store.Read(func(s views.State) {
		for _, w := range waiting {
			if _, known := choices[w.need]; !known {
				choices[w.need] = w.findWorker(s)
				if choices[w.need].AtQuota {
					plan.addTenant(s, w.ref.Tenant)
				}
				for _, worker := range slices.Concat(choices[w.need].Full...) {
					plan.freeing[worker] = s.FreeingSlots(worker)
				}
			}
		}
	})
	if err != nil {
		return
	}
	asking, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	p.discountSlow(&plan)
	p.askForIdle(asking, &plan)
	var (
		evictions sync.WaitGroup
		unserved  []waitingActor
	)
	promised := map[string]int{}
	for _, w := range slices.DeleteFunc(slices.Clone(waiting), p.backsOff) {
		choice := choices[w.need]
		coming := plan.isFreeing(choice)
		worker, victim := plan.take(choice)
		switch {
		case choice.AtQuota:
			worker, victim = plan.takeOwn(plan.atQuota[w.ref.Tenant])
		case coming || victim != nil:
			promised[w.ref.Tenant]++
		default:
			unserved = append(unserved, w)
		}
		if victim != nil {
			if in := p.ingress(worker); in != nil {
				// After a refusal the next poll finds another.
				evictions.Go(func() { _ = in.Evict(asking, victim.GetAttempt().GetUid(), victim.GetAttempt().GetAttempt()) })
			}
		}
	}
	evictions.Wait()
	p.preempt(ctx, unserved, choices, promised)
}

func (p *placer) askForIdle(ctx context.Context, plan *evictionPlan) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var (
		asks sync.WaitGroup
		mu   sync.Mutex
	)
	asked := time.Now()
	for worker := range plan.freeing {
		if in := p.ingress(worker); in != nil {
			asks.Go(func() {
				idle, _ := in.IdleActors(ctx) // then it has none to offer
				delay := time.Since(asked)
				mu.Lock()
				defer mu.Unlock()
				plan.addIdle(worker, idle.GetEntries(), delay)
			})
		}
	}
	asks.Wait()
}

// addIdle records a worker's answer. It takes the answer's delay off the idle times,
// or a slow worker's actors would look the oldest.
func (plan *evictionPlan) addIdle(worker string, idle []*v1.IdleActors_Entry, delay time.Duration) {
	for _, entry := range idle {
		entry.Idle = durationpb.New(entry.GetIdle().AsDuration() - delay)
	}
	plan.idle[worker] = idle
}

// discountSlow leaves out the slots that open requests or a long save hold up. Those of
// evicted actors count however long they take, or each poll would evict another.
func (p *placer) discountSlow(plan *evictionPlan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, leaving := range p.leaving {
		if plan.freeing[leaving.worker] > 0 && time.Since(leaving.since) > slowDeparture {
			plan.freeing[leaving.worker]--
		}
	}
}

func (plan *evictionPlan) isFreeing(choice placement.Result) bool {
	return slices.ContainsFunc(slices.Concat(choice.Full...), func(worker string) bool { return plan.freeing[worker] > 0 })
}

// take chooses the idlest useful actor in the first group of workers that has one.
// It returns no victim if a slot is coming free anyway, or none would help.
func (plan *evictionPlan) take(choice placement.Result) (worker string, victim *v1.IdleActors_Entry) {
	for _, group := range choice.Full {
		if i := slices.IndexFunc(group, func(worker string) bool { return plan.freeing[worker] > 0 }); i >= 0 {
			plan.freeing[group[i]]--
			return "", nil
		}
		for _, candidate := range group {
			if idle := firstUseful(plan.idle[candidate], choice.Short[candidate]); idle != nil && idler(idle, victim) {
				worker, victim = candidate, idle
			}
		}
		if victim != nil {
			plan.idle[worker] = slices.DeleteFunc(plan.idle[worker], func(idle *v1.IdleActors_Entry) bool { return idle == victim })
			return worker, victim
		}
	}
	return "", nil
}

// idler reports whether an actor has been idle for longer than the best so far, which may be nil.
func idler(actor, best *v1.IdleActors_Entry) bool {
	return best == nil || actor.GetIdle().AsDuration() > best.GetIdle().AsDuration()
}

// firstUseful returns the first idle actor that holds some of what a worker is short of. If it is short only of
// a slot, that is any. It returns nil if all the idle actors together do not hold enough.
func firstUseful(idle []*v1.IdleActors_Entry, short *v1.Resources) (first *v1.IdleActors_Entry) {
	cpu, memory := short.GetMilliCpu(), short.GetMemoryBytes()
	for _, entry := range idle {
		has := entry.GetReserved()
		if first == nil && (short == nil || cpu > 0 && has.GetMilliCpu() > 0 || memory > 0 && has.GetMemoryBytes() > 0) {
			first = entry
		}
		cpu -= has.GetMilliCpu()
		memory -= has.GetMemoryBytes()
		if cpu <= 0 && memory <= 0 {
			return first
		}
	}
	return nil
}
