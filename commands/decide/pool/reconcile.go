package pool

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// reconcile takes the first step of upkeep that has anything to do, so that each sees true counts.
func reconcile(p *plan, pool *v1.Pool, _ *v1.ReconcilePoolRequest) error {
	for _, step := range []func(*plan, *v1.Pool){endTimed, reapQuiet, bury, retireOld, drain, shrink, replenish, replaceCold, warn} {
		if step(p, pool); len(p.Facts) > 0 {
			break
		}
	}
	p.tellController()
	return nil
}

func endTimed(p *plan, _ *v1.Pool) {
	for item := range p.line(views.TimedItems) {
		ttl := item.GetStatus().GetTtl().AsDuration()
		if !p.reached(item.GetStatus().GetTouchTime().AsTime().Add(ttl)) {
			return
		}
		// Grace is not in the line's order, so one that has it does not end the search.
		if p.reached(p.lapse(item, ttl)) {
			p.vacate(item, "", v1.ItemReleased_EXPIRED)
		}
	}
}

func reapQuiet(p *plan, pool *v1.Pool) {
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

// bury deletes tombstones, and does the cleaner's job where that takes no chore.
func bury(p *plan, pool *v1.Pool) {
	for item := range p.line(views.BuriedItems) {
		p.erase(item)
	}
	if removes(pool) && !removalIsChore(pool) {
		for item := range p.line(views.DoomedItems) {
			p.erase(item)
		}
	}
}

func retireOld(p *plan, _ *v1.Pool) {
	for item := range p.line(views.MortalItems) {
		if !p.reached(item.GetStatus().GetExpireTime().AsTime()) {
			return
		}
		p.move(item, v1.PhaseToBeDeleted)
	}
}

// drain leaves a DELETING pool's dynamic items to shrink.
func drain(p *plan, pool *v1.Pool) {
	switch {
	case !deleting(pool):
	case p.state.PoolSize(p.Ref) == 0:
		p.record(p.Ref, &v1.PoolDeleted{})
	default:
		p.dismissIdle(views.StaticItems, p.count(views.StaticItems))
	}
}

// living counts the dynamic items that are not on their way out.
func (p *plan) living() int {
	return p.count(views.DynamicItems) - p.count(views.DoomedItems) - p.count(views.RemovingItems)
}

func shrink(p *plan, pool *v1.Pool) { p.dismissIdle(views.DynamicItems, p.living()-maxCount(pool)) }

// dismissIdle takes the greatest names first, as Boskos does.
func (p *plan) dismissIdle(group views.ItemGroup, count int) {
	if count <= 0 {
		return
	}
	for _, ref := range slices.Backward(p.state.ItemsNamed(p.Ref, group)) {
		if count == 0 || p.full() {
			return
		}
		item := p.item(ref.Name)
		if status := item.GetStatus(); !p.touched[ref] && !status.Leased() && (!status.GetDynamic() || !condemned(status.GetPhase())) {
			p.dismiss(item)
			count--
		}
	}
}

func replenish(p *plan, pool *v1.Pool) {
	missing := int(pool.GetSpec().GetMinCount()) - p.count(views.DynamicItems)
	if actors := pool.GetSpec().GetActors(); actors != nil {
		withCallers := p.count(views.LeasedItems) - p.count(views.ChoreItems)
		missing = max(missing, int(actors.GetWarm())-(p.living()-withCallers))
	}
	p.grow(pool, min(missing, p.room(pool)))
}

// replaceCold has a new clone made for a free item whose actor is gone or has crashed, or that a shutdown
// suspended. One that its template or a lack of slots put to sleep is left so: a request wakes it.
func replaceCold(p *plan, pool *v1.Pool) {
	if pool.GetSpec().GetActors() == nil {
		return
	}
	for item := range p.line(views.Idle(v1.PhaseFree)) {
		status := p.state.Actor(p.Ref.Tenant, item.GetStatus().GetActor()).GetStatus()
		state := status.GetState()
		if status == nil || state == v1.Actor_CRASHED || state == v1.Actor_DELETING || state == v1.Actor_SUSPENDED && status.GetStartTime().AsTime().Before(p.Since) {
			p.move(item, v1.PhaseDirty)
		}
		// With a back-off, or a program that exits soon after each start would be cloned without pause.
		if state == v1.Actor_CRASHED && status.GetCrashCause() == v1.ActorCrashed_EXITED {
			p.fail(item, &v1.Chore{Job: v1.Chore_CLONE}, "its actor crashed: "+status.GetMessage())
		}
	}
}

func warn(p *plan, pool *v1.Pool) {
	if warning := p.trouble(pool); warning != pool.GetStatus().GetWarning() {
		p.record(p.Ref, &v1.PoolWarned{Warning: warning})
	}
}

// trouble gives no counts, or each change of one would be logged.
func (p *plan) trouble(pool *v1.Pool) string {
	if p.count(views.FailingItems) > 0 {
		failure := pool.GetStatus().GetLastFailure()
		return fmt.Sprintf("%s, last on item %q: %s", v1.ChoresFail, failure.GetItem(), failure.GetMessage())
	}
	if pool.GetSpec().GetBuilder() != nil && p.count(views.Idle(v1.PhaseDirty)) > 0 {
		if _, lacking := p.findNeeds(pool); lacking != "" {
			return "builds wait for free items of type " + apierr.Quote(lacking)
		}
	}
	if !pool.GetSpec().Cleans() && p.neglected(views.Idle(v1.PhaseDirty)) {
		return fmt.Sprintf("dirty items have waited for over %s and nothing cleans them; give the pool a janitor, or run one", p.policy.NeglectAfter)
	}
	if !removes(pool) && p.neglected(views.DoomedItems) {
		return fmt.Sprintf("toBeDeleted items have waited for over %s and nothing removes them; give the pool a cleaner, or run one", p.policy.NeglectAfter)
	}
	return ""
}

func (p *plan) neglected(group views.ItemGroup) bool {
	oldest := p.state.ItemBehind(p.Ref, group, 0)
	if oldest == nil || p.count(views.Held(v1.PhaseCleaning)) > 0 {
		return false
	}
	return p.reached(p.lapse(oldest, p.policy.NeglectAfter))
}
