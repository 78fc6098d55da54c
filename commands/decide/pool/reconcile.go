package pool

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// reconcile takes the first step that has anything to do, and no more, so that each step sees true counts.
func reconcile(p *plan, pool *v1.Pool, _ *v1.ReconcilePoolRequest) error {
	steps := []func(*plan, *v1.Pool){expireLeases, reapLeases, deleteTombstones, expireItems, drain, shrink, replenish, replaceCold, warn}
	for _, step := range steps {
		step(p, pool)
		if len(p.Facts) > 0 {
			break
		}
	}
	p.replyWithNextStep()
	return nil
}

func expireLeases(p *plan, _ *v1.Pool) {
	for item := range p.ordered(views.TimedItems) {
		ttl := item.GetStatus().GetTtl().AsDuration()
		if !p.reached(item.GetStatus().GetTouchTime().AsTime().Add(ttl)) {
			return
		}
		// The index is ordered without the grace period, so a lease that is within it does not end the search.
		if p.reached(p.leaseDeadline(item, ttl)) {
			p.endLeaseWithParts(item, "", v1.ItemReleased_EXPIRED)
		}
	}
}

func reapLeases(p *plan, pool *v1.Pool) {
	reaper := pool.GetSpec().GetReaper()
	if reaper == nil {
		return
	}
	phases := reaper.GetPhases()
	if len(phases) == 0 {
		phases = []string{v1.PhaseBusy, v1.PhaseCleaning, v1.PhaseLeased}
	}
	for _, phase := range phases {
		p.reap(phase, reaper.Limit(), cmp.Or(reaper.GetDest(), v1.PhaseDirty))
	}
}

// deleteTombstones deletes tombstones. It also deletes toBeDeleted items, if Roost removes those and needs no chore for it.
func deleteTombstones(p *plan, pool *v1.Pool) {
	for item := range p.ordered(views.TombstoneItems) {
		p.erase(item)
	}
	if removes(pool) && !removalIsChore(pool) {
		for item := range p.ordered(views.ToBeDeletedItems) {
			p.erase(item)
		}
	}
}

func expireItems(p *plan, _ *v1.Pool) {
	for item := range p.ordered(views.ExpiringItems) {
		if !p.reached(item.GetStatus().GetExpireTime().AsTime()) {
			return
		}
		p.move(item, v1.PhaseToBeDeleted)
	}
}

// drain deletes the static items of a DELETING pool, and at last the pool. shrink removes its dynamic items.
func drain(p *plan, pool *v1.Pool) {
	switch {
	case !deleting(pool):
	case p.state.PoolSize(p.Ref) == 0:
		p.record(p.Ref, &v1.PoolDeleted{})
	default:
		p.deleteIdle(views.StaticItems, p.count(views.StaticItems))
	}
}

// activeItems counts the dynamic items that are not on their way out.
func (p *plan) activeItems() int {
	return p.count(views.DynamicItems) - p.count(views.ToBeDeletedItems) - p.count(views.RemovingItems)
}

func shrink(p *plan, pool *v1.Pool) { p.deleteIdle(views.DynamicItems, p.activeItems()-maxCount(pool)) }

// deleteIdle takes the greatest names first, as Boskos does.
func (p *plan) deleteIdle(group views.ItemGroup, count int) {
	if count <= 0 {
		return
	}
	for _, ref := range slices.Backward(p.state.ItemsNamed(p.Ref, group)) {
		if count == 0 || p.full() {
			return
		}
		item := p.item(ref.Name)
		if status := item.GetStatus(); !p.touched[ref] && !status.Leased() && (!status.GetDynamic() || !beingRemoved(status.GetPhase())) {
			p.deleteWhenFree(item)
			count--
		}
	}
}

func replenish(p *plan, pool *v1.Pool) {
	missing := int(pool.GetSpec().GetMinCount()) - p.count(views.DynamicItems)
	if actors := pool.GetSpec().GetActors(); actors != nil {
		withCallers := p.count(views.LeasedItems) - p.count(views.ChoreItems)
		missing = max(missing, int(actors.GetWarm())-(p.activeItems()-withCallers))
	}
	p.grow(pool, min(missing, p.room(pool)))
}

// replaceCold makes a free item dirty, so that it gets a new clone, if its actor is gone, has crashed or was suspended by a
// shutdown. An actor that slept for idleness or for a lack of slots is left alone, since a request wakes it.
func replaceCold(p *plan, pool *v1.Pool) {
	if pool.GetSpec().GetActors() == nil {
		return
	}
	for item := range p.ordered(views.Idle(v1.PhaseFree)) {
		status := p.state.Actor(p.Ref.Tenant, item.GetStatus().GetActor()).GetStatus()
		state := status.GetState()
		if status == nil || state == v1.Actor_CRASHED || state == v1.Actor_DELETING ||
			state == v1.Actor_SUSPENDED && status.GetStartTime().AsTime().Before(p.UpSince) {
			p.move(item, v1.PhaseDirty)
		}
		// This counts as a failure, for the back-off. Otherwise a program that exits soon after each start would be cloned without pause.
		if state == v1.Actor_CRASHED && status.GetCrashCause() == v1.ActorCrashed_EXITED {
			p.fail(item, &v1.Chore{Job: v1.Chore_CLONE}, "its actor crashed: "+status.GetMessage())
		}
	}
}

func warn(p *plan, pool *v1.Pool) {
	if warning := p.warning(pool); warning != pool.GetStatus().GetWarning() {
		p.record(p.Ref, &v1.PoolWarned{Warning: warning})
	}
}

// warning is the pool's warning. It has no counts, since each change of one would be logged.
func (p *plan) warning(pool *v1.Pool) string {
	if p.count(views.FailingItems) > 0 {
		failure := pool.GetStatus().GetLastFailure()
		return fmt.Sprintf("%s, last on item %q: %s", v1.ChoresFail, failure.GetItem(), failure.GetMessage())
	}
	if pool.GetSpec().GetBuilder() != nil && p.count(views.Idle(v1.PhaseDirty)) > 0 {
		if _, lacking := p.findParts(pool); lacking != "" {
			return "builds wait for free items of type " + apierr.Quote(lacking)
		}
	}
	if !pool.GetSpec().Cleans() && p.waitedTooLong(views.Idle(v1.PhaseDirty)) {
		return fmt.Sprintf("dirty items have waited for over %s and nothing cleans them; give the pool a janitor, or run one",
			p.policy.NeglectAfter)
	}
	if !removes(pool) && p.waitedTooLong(views.ToBeDeletedItems) {
		return fmt.Sprintf("toBeDeleted items have waited for over %s and nothing removes them; give the pool a cleaner, or run one",
			p.policy.NeglectAfter)
	}
	return ""
}

func (p *plan) waitedTooLong(group views.ItemGroup) bool {
	oldest := p.state.ItemAt(p.Ref, group, 0)
	if oldest == nil || p.count(views.Held(v1.PhaseCleaning)) > 0 {
		return false
	}
	return p.reached(p.leaseDeadline(oldest, p.policy.NeglectAfter))
}
