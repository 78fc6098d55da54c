package placement

import (
	"cmp"
	"slices"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// leastRun is how long an actor runs before it can be preempted, so that the request which woke it gets in.
	leastRun = time.Second
	// turn is how long a tenant may keep the only slot that is taken while another waits.
	turn = 30 * time.Second
)

// Claim is a waiting actor's case for the slot of another tenant's actor.
type Claim struct {
	Tenant string
	// Promised counts the slots that are coming free for the tenant already.
	Promised int
	// Short is the Verdict's.
	Short map[string]*v1.Resources
}

// Victim returns the actor to preempt, or nil. Holders are those that are running or starting on the
// workers that would do. It is one of the tenant that has the most, if that is left with no fewer than
// the claimant then has, so that two tenants never take a slot back and forth. A single slot goes in turns.
func (c Claim) Victim(holders []*v1.Actor, now time.Time) *v1.Actor {
	held := map[string]int{c.Tenant: c.Promised}
	for _, actor := range holders {
		held[actor.GetMetadata().GetTenant()]++
	}
	heldBy := func(actor *v1.Actor) int { return held[actor.GetMetadata().GetTenant()] }
	candidates := slices.DeleteFunc(slices.Clone(holders), func(actor *v1.Actor) bool {
		status := actor.GetStatus()
		ran := now.Sub(status.GetStartTime().AsTime())
		overShare := heldBy(actor) >= held[c.Tenant]+2 && ran >= leastRun
		turnIsOver := len(holders) == 1 && held[c.Tenant] == 0 && ran >= turn
		return status.GetState() != v1.Actor_RUNNING || status.GetGolden() || !overShare && !turnIsOver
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

// useful keeps the candidates that free some of what their worker is short of, if those on it can free all of that.
func (c Claim) useful(candidates []*v1.Actor) []*v1.Actor {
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
