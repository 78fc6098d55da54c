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
	// askTimeout is how long a worker that hangs may hold up the others' turn.
	askTimeout    = 250 * time.Millisecond
	slowDeparture = 250 * time.Millisecond
)

// room is what one pass knows of the full workers.
type room struct {
	// freeing counts the slots that will be free soon, and are not yet meant for anyone.
	freeing map[string]int
	idle    map[string][]*v1.IdleActors_Entry
	// crowded has the tenants that are at their quota of awake actors.
	crowded map[string]*crowd
}

// crowd is a tenant's actors that hold slots.
type crowd struct {
	running map[string]*v1.ActorStatus // by uid
	freeing int
}

// count takes note of a tenant's actors, and of their workers as ones to ask.
func (r *room) count(s views.State, tenant string) {
	c := &crowd{running: map[string]*v1.ActorStatus{}}
	r.crowded[tenant] = c
	for _, actor := range s.RestlessActors(tenant) {
		switch status := actor.GetStatus(); {
		case status.GetState() == v1.Actor_RUNNING && !status.GetGolden():
			c.running[actor.GetMetadata().GetUid()] = status
			r.freeing[status.GetWorker()] = s.FreeingSlots(status.GetWorker())
		case status.GetHoldsSlot() && status.GetState() != v1.Actor_RESUMING && status.GetState() != v1.Actor_RUNNING:
			c.freeing++
		}
	}
}

// takeOwn is take for a tenant at its quota, which no other tenant's actor can help.
func (r *room) takeOwn(c *crowd) (worker string, victim *v1.IdleActors_Entry) {
	if c.freeing > 0 {
		c.freeing--
		return "", nil
	}
	for candidate, entries := range r.idle {
		for _, idle := range entries {
			if c.running[idle.GetAttempt().GetUid()] != nil && (victim == nil || idle.GetIdle().AsDuration() > victim.GetIdle().AsDuration()) {
				worker, victim = candidate, idle
			}
		}
	}
	// A worker lists only its idlest, which may all be others'. It refuses to evict one that is busy.
	for uid, status := range c.running {
		if victim == nil {
			worker, victim = status.GetWorker(), &v1.IdleActors_Entry{Attempt: &v1.IngressCall_Attempt{Uid: uid, Attempt: status.GetAttempt()}}
		}
	}
	delete(c.running, victim.GetAttempt().GetUid())
	return worker, victim
}

// makeRoom has one idle actor go to sleep for each waiting one that no slot is coming
// free for: the least recently used of all on the workers that would do. If none is idle,
// a tenant with more than its share gives way.
func (p *placer) makeRoom(ctx context.Context, waiting []waitingActor) {
	r := room{freeing: map[string]int{}, idle: map[string][]*v1.IdleActors_Entry{}, crowded: map[string]*crowd{}}
	choices := map[string]placement.Verdict{}
	// In one read, or a slot that came free between two would be counted by neither.
	if p.Store.Read(func(s views.State) {
		for _, w := range waiting {
			if _, known := choices[w.need]; !known {
				choices[w.need] = w.verdict(s)
				if choices[w.need].AtQuota {
					r.count(s, w.ref.Tenant)
				}
				for _, worker := range slices.Concat(choices[w.need].Full...) {
					r.freeing[worker] = s.FreeingSlots(worker)
				}
			}
		}
	}) != nil {
		return
	}
	asking, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	p.discountSlow(&r)
	p.askForIdle(asking, &r)
	var (
		evictions sync.WaitGroup
		unserved  []waitingActor
	)
	promised := map[string]int{}
	for _, w := range slices.DeleteFunc(slices.Clone(waiting), p.backsOff) {
		verdict := choices[w.need]
		coming := r.isFreeing(verdict)
		worker, victim := r.take(verdict)
		switch {
		case verdict.AtQuota:
			worker, victim = r.takeOwn(r.crowded[w.ref.Tenant])
		case coming || victim != nil:
			promised[w.ref.Tenant]++
		default:
			unserved = append(unserved, w)
		}
		if victim != nil {
			if in := p.ingress(worker); in != nil {
				// After a refusal the next look finds another.
				evictions.Go(func() { _ = in.Evict(asking, victim.GetAttempt().GetUid(), victim.GetAttempt().GetAttempt()) })
			}
		}
	}
	evictions.Wait()
	p.preempt(ctx, unserved, choices, promised)
}

func (p *placer) askForIdle(ctx context.Context, r *room) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var (
		asks sync.WaitGroup
		mu   sync.Mutex
	)
	asked := time.Now()
	for worker := range r.freeing {
		if in := p.ingress(worker); in != nil {
			asks.Go(func() {
				idle, _ := in.IdleActors(ctx) // then it has none to offer
				delay := time.Since(asked)
				mu.Lock()
				defer mu.Unlock()
				r.hear(worker, idle.GetEntries(), delay)
			})
		}
	}
	asks.Wait()
}

// hear takes an answer's delay off its idle times, or a slow worker's actors would look the oldest.
func (r *room) hear(worker string, idle []*v1.IdleActors_Entry, delay time.Duration) {
	for _, entry := range idle {
		entry.Idle = durationpb.New(entry.GetIdle().AsDuration() - delay)
	}
	r.idle[worker] = idle
}

// discountSlow leaves out the slots that open requests or a long save hold up. Those of
// evicted actors count however long they take, or each look would evict another.
func (p *placer) discountSlow(r *room) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, leaving := range p.leaving {
		if r.freeing[leaving.worker] > 0 && time.Since(leaving.since) > slowDeparture {
			r.freeing[leaving.worker]--
		}
	}
}

func (r *room) isFreeing(verdict placement.Verdict) bool {
	return slices.ContainsFunc(slices.Concat(verdict.Full...), func(worker string) bool { return r.freeing[worker] > 0 })
}

// take returns no victim if a slot is coming free anyway, or none would help.
func (r *room) take(verdict placement.Verdict) (worker string, victim *v1.IdleActors_Entry) {
	for _, group := range verdict.Full {
		if i := slices.IndexFunc(group, func(worker string) bool { return r.freeing[worker] > 0 }); i >= 0 {
			r.freeing[group[i]]--
			return "", nil
		}
		for _, candidate := range group {
			if idle := firstUseful(r.idle[candidate], verdict.Short[candidate]); idle != nil && (victim == nil || idle.GetIdle().AsDuration() > victim.GetIdle().AsDuration()) {
				worker, victim = candidate, idle
			}
		}
		if victim != nil {
			r.idle[worker] = slices.DeleteFunc(r.idle[worker], func(idle *v1.IdleActors_Entry) bool { return idle == victim })
			return worker, victim
		}
	}
	return "", nil
}

// firstUseful returns nil unless the idle actors together have the capacity that is short, if any is.
func firstUseful(idle []*v1.IdleActors_Entry, short *v1.Resources) (first *v1.IdleActors_Entry) {
	cpu, memory := short.GetMilliCpu(), short.GetMemoryBytes()
	for _, entry := range idle {
		has := entry.GetReserved()
		if first == nil && (short == nil || cpu > 0 && has.GetMilliCpu() > 0 || memory > 0 && has.GetMemoryBytes() > 0) {
			first = entry
		}
		if cpu, memory = cpu-has.GetMilliCpu(), memory-has.GetMemoryBytes(); cpu <= 0 && memory <= 0 {
			return first
		}
	}
	return nil
}
