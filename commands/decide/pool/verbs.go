// Package pool decides the commands of pools and of their items: leases, the size of a pool, the chores that clean, build,
// clone and remove items, and the Boskos config and import. What Boskos calls a resource and its state is an item and its
// phase here.
package pool

import (
	"time"

	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Policy is the server's settings for pools.
type Policy struct {
	// Grace bounds the time that a holder gets, after an outage, to send its next heartbeat.
	Grace time.Duration
	// NeglectAfter is how long an item may wait for a janitor or a cleaner before its pool warns.
	NeglectAfter time.Duration
	// ConfigTenant is the tenant in which a Boskos config is in force, if one is.
	ConfigTenant string
	// RouterDomain ends an actor's host name, with the router's port.
	RouterDomain, RouterScheme string
	Executables                executable.Policy
}

// Verbs returns the commands of pools.
func Verbs(p Policy) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreatePoolRequest]{Validate: validateCreate, Decide: planned(p, create)}.Named(subjects.Create),
		decision.Rules[*v1.UpdatePoolRequest]{Validate: validateUpdate, Decide: ofPool(p, update)}.Named(subjects.Update),
		decision.Rules[*v1.DeletePoolRequest]{Decide: ofPool(p, remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.AcquirePoolRequest]{
			Validate: validateAcquire,
			Queue:    queueEntry,
			Decide:   ofPool(p, acquire),
		}.Named(subjects.Acquire),
		decision.Rules[*v1.CancelPoolRequest]{
			Validate: validateCancel,
			Queue:    cancelEntry,
			Decide:   ofPool(p, cancel),
		}.Named(subjects.Cancel),
		decision.Rules[*v1.ResetPoolRequest]{Validate: validateReset, Decide: ofPool(p, reset)}.Named(subjects.Reset),
		decision.Rules[*v1.AcquirePoolRequest]{
			Internal: true,
			Validate: validateAcquire,
			Queue:    queueEntry,
			Decide:   ofPool(p, poll),
		}.Named(subjects.Poll),
		decision.Rules[*v1.SurveyPoolRequest]{
			Internal: true,
			Queue:    listWaitersEntry,
			Decide:   ofPool(p, listWaiters),
		}.Named(subjects.Survey),
		decision.Rules[*v1.ReconcilePoolRequest]{Internal: true, Decide: ofPool(p, reconcile)}.Named(subjects.Reconcile),
		decision.Rules[*v1.ReconcilePoolRequest]{Internal: true, Decide: ofPool(p, startChore)}.Named(subjects.Tend),
		decision.Rules[*v1.SyncPoolRequest]{Internal: true, Decide: planned(p, syncPool)}.Named(subjects.Sync),
		decision.Rules[*v1.ReportPoolRequest]{Internal: true, Decide: ofPool(p, reportConfig)}.Named(subjects.Report),
		decision.Rules[*v1.ImportPoolRequest]{Internal: true, Decide: planned(p, importItems)}.Named(subjects.Import),
	}
}

// ItemVerbs returns the commands of items.
func ItemVerbs(p Policy) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateItemRequest]{Validate: validateCreateItem, Decide: planned(p, createItem)}.Named(subjects.Create),
		decision.Rules[*v1.DeleteItemRequest]{Decide: ofItem(p, removeItem), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.AcquireItemRequest]{Validate: validateAcquireNamed, Decide: planned(p, acquireNamed)}.Named(subjects.Acquire),
		decision.Rules[*v1.RenewItemRequest]{Validate: validateRenew, Decide: ofItem(p, renew)}.Named(subjects.Renew),
		decision.Rules[*v1.ReleaseItemRequest]{Validate: validateRelease, Decide: ofItem(p, release)}.Named(subjects.Release),
		decision.Rules[*v1.AcquireItemRequest]{
			Internal: true,
			Validate: validateAcquireNamed,
			Decide:   planned(p, pollNamed),
		}.Named(subjects.Poll),
		decision.Rules[*v1.ReportItemRequest]{Internal: true, Decide: ofItem(p, reportChore)}.Named(subjects.Report),
	}
}

func planned[R any](policy Policy, step func(*plan, R) error) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		p := &plan{Stamp: stamp, policy: policy, state: state}
		err := step(p, request)
		return p.Outcome, err
	}
}

// ofPool wraps a decision that needs its pool to exist.
func ofPool[R any](policy Policy, step func(*plan, *v1.Pool, R) error) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return planned(policy, func(p *plan, request R) error {
		if pool := p.pool(p.Ref.Name); pool != nil {
			return step(p, pool, request)
		}
		return p.Ref.NotFound()
	})
}

func ofItem[R any](policy Policy, step func(*plan, *v1.Item, R) error) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return planned(policy, func(p *plan, request R) error {
		if item := p.item(p.Ref.Name); item != nil {
			return step(p, item, request)
		}
		return p.Ref.NotFound()
	})
}
