package placement

import (
	"cmp"
	"slices"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// minRunTime is how long an actor runs before it can be preempted, so that the request which woke it is served.
	minRunTime = time.Second
	// timeSlice is how long a tenant may keep the slot, if only one is in use, while another tenant waits.
	timeSlice = 30 * time.Second
)

// Preemption is a waiting actor's request for the slot of another tenant's actor.
type Preemption struct {
	Tenant string
	// Promised counts the slots that are coming free for the tenant already.
	Promised int
	// Short is the capacity that each worker lacks for the waiting actor, as Find reported it.
	Short map[string]*v1.Resources
}

// Victim returns the actor to preempt, or nil. Holders are the actors that are running or starting on the suitable workers.
//
// The victim belongs to the tenant that holds the most slots. That tenant must be left with no fewer than the waiting tenant
// then has, so that two tenants never take a slot back and forth. If only one slot is in use, tenants take turns.
func (c Preemption) Victim(holders []*v1.Actor, now time.Time) *v1.Actor {
	held := map[string]int{c.Tenant: c.Promised}
	for _, actor := range holders {
		held[actor.GetMetadata().GetTenant()]++
	}
	heldBy := func(actor *v1.Actor) int { return held[actor.GetMetadata().GetTenant()] }
	candidates := slices.DeleteFunc(slices.Clone(holders), func(actor *v1.Actor) bool {
		status := actor.GetStatus()
		ran := now.Sub(status.GetStartTime().AsTime())
		overShare := heldBy(actor) >= held[c.Tenant]+2 && ran >= minRunTime
		sliceIsOver := len(holders) == 1 && held[c.Tenant] == 0 && ran >= timeSlice
		return status.GetState() != v1.Actor_RUNNING || status.GetGolden() || !overShare && !sliceIsOver
	})
	candidates = c.useful(candidates)
	if len(candidates) == 0 {
		return nil
	}
	isHeld := func(actor *v1.Actor) int { return min(1, len(actor.GetStatus().GetHolds())) }
	return slices.MinFunc(candidates, func(a, b *v1.Actor) int {
		return cmp.Or(cmp.Compare(heldBy(b), heldBy(a)), cmp.Compare(isHeld(a), isHeld(b)),
			a.GetStatus().GetStartTime().AsTime().Compare(b.GetStatus().GetStartTime().AsTime()))
	})
}

// useful drops the candidates whose preemption would not help: those that free none of what their worker lacks, and those on
// a worker where all candidates together free too little.
func (c Preemption) useful(candidates []*v1.Actor) []*v1.Actor {
	cpu, memory := map[string]int64{}, map[string]int64{}
	for _, actor := range candidates {
		status := actor.GetStatus()
		cpu[status.GetWorker()] += status.GetReserved().GetMilliCpu()
		memory[status.GetWorker()] += status.GetReserved().GetMemoryBytes()
	}
	return slices.DeleteFunc(candidates, func(actor *v1.Actor) bool {
		worker, has := actor.GetStatus().GetWorker(), actor.GetStatus().GetReserved()
		short := c.Short[worker]
		helps := short == nil || short.GetMilliCpu() > 0 && has.GetMilliCpu() > 0 || short.GetMemoryBytes() > 0 && has.GetMemoryBytes() > 0
		return !helps || cpu[worker] < short.GetMilliCpu() || memory[worker] < short.GetMemoryBytes()
	})
}
