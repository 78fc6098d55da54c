// Package pool decides the commands of pools and of their items: leases, the upkeep of a
// pool, the chores that clean, build, clone and remove items, and the Boskos config and import.
// What Boskos calls a resource and its state is an item and its phase here.
package pool

import (
	"iter"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/executable"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reads is the state that these decisions need.
type Reads interface {
	executable.Reads
	Pool(tenant, name string) *v1.Pool
	Item(tenant, name string) *v1.Item
	Actor(tenant, name string) *v1.Actor
	Tag(tenant, name string) *v1.Tag
	Held(tenant string, kind kinds.Kind) int
	PoolSize(pool kinds.Ref) int
	Phases(pool kinds.Ref) map[string]uint32
	CountItems(pool kinds.Ref, group views.ItemGroup) int
	ItemsNamed(pool kinds.Ref, group views.ItemGroup) []kinds.Ref
	ItemLine(pool kinds.Ref, group views.ItemGroup) iter.Seq[*v1.Item]
	ItemBehind(pool kinds.Ref, group views.ItemGroup, ahead int) *v1.Item
}

// Policy is the server's settings for pools.
type Policy struct {
	// Grace bounds the time that a holder gets, after an outage, to be heard again.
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
func Verbs[S Reads](p Policy) []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.CreatePoolRequest]{Validate: validateCreate, Decide: planned[S](p, create)}.Named(subjects.Create),
		decision.Rules[S, *v1.UpdatePoolRequest]{Validate: validateUpdate, Decide: ofPool[S](p, update)}.Named(subjects.Update),
		decision.Rules[S, *v1.DeletePoolRequest]{Decide: ofPool[S](p, remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[S, *v1.AcquirePoolRequest]{Validate: validateAcquire, Claim: claim, Decide: ofPool[S](p, acquire)}.Named(subjects.Acquire),
		decision.Rules[S, *v1.CancelPoolRequest]{Validate: validateCancel, Claim: withdrawal, Decide: ofPool[S](p, cancel)}.Named(subjects.Cancel),
		decision.Rules[S, *v1.ResetPoolRequest]{Validate: validateReset, Decide: ofPool[S](p, reset)}.Named(subjects.Reset),
		decision.Rules[S, *v1.AcquirePoolRequest]{Internal: true, Validate: validateAcquire, Claim: claim, Decide: ofPool[S](p, poll)}.Named(subjects.Poll),
		decision.Rules[S, *v1.SurveyPoolRequest]{Internal: true, Claim: surveyClaim, Decide: ofPool[S](p, survey)}.Named(subjects.Survey),
		decision.Rules[S, *v1.ReconcilePoolRequest]{Internal: true, Decide: ofPool[S](p, reconcile)}.Named(subjects.Reconcile),
		decision.Rules[S, *v1.ReconcilePoolRequest]{Internal: true, Decide: ofPool[S](p, tend)}.Named(subjects.Tend),
		decision.Rules[S, *v1.SyncPoolRequest]{Internal: true, Decide: planned[S](p, syncPool)}.Named(subjects.Sync),
		decision.Rules[S, *v1.ReportPoolRequest]{Internal: true, Decide: ofPool[S](p, reportConfig)}.Named(subjects.Report),
		decision.Rules[S, *v1.ImportPoolRequest]{Internal: true, Decide: planned[S](p, importItems)}.Named(subjects.Import),
	}
}

// ItemVerbs returns the commands of items.
func ItemVerbs[S Reads](p Policy) []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.CreateItemRequest]{Validate: validateCreateItem, Decide: planned[S](p, createItem)}.Named(subjects.Create),
		decision.Rules[S, *v1.DeleteItemRequest]{Decide: ofItem[S](p, removeItem), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[S, *v1.AcquireItemRequest]{Validate: validateAcquireNamed, Decide: planned[S](p, acquireNamed)}.Named(subjects.Acquire),
		decision.Rules[S, *v1.RenewItemRequest]{Validate: validateRenew, Decide: ofItem[S](p, renew)}.Named(subjects.Renew),
		decision.Rules[S, *v1.ReleaseItemRequest]{Validate: validateRelease, Decide: ofItem[S](p, release)}.Named(subjects.Release),
		decision.Rules[S, *v1.AcquireItemRequest]{Internal: true, Validate: validateAcquireNamed, Decide: planned[S](p, pollNamed)}.Named(subjects.Poll),
		decision.Rules[S, *v1.ReportItemRequest]{Internal: true, Decide: ofItem[S](p, reportChore)}.Named(subjects.Report),
	}
}

func planned[S Reads, R any](policy Policy, step func(*plan, R) error) func(S, decision.Stamp, R) (decision.Outcome, error) {
	return func(state S, stamp decision.Stamp, request R) (decision.Outcome, error) {
		p := &plan{Stamp: stamp, policy: policy, state: state}
		err := step(p, request)
		return p.Outcome, err
	}
}

// ofPool makes a decision of a step that needs its pool to exist.
func ofPool[S Reads, R any](policy Policy, step func(*plan, *v1.Pool, R) error) func(S, decision.Stamp, R) (decision.Outcome, error) {
	return planned[S](policy, func(p *plan, request R) error {
		if pool := p.pool(p.Ref.Name); pool != nil {
			return step(p, pool, request)
		}
		return p.Ref.NotFound()
	})
}

func ofItem[S Reads, R any](policy Policy, step func(*plan, *v1.Item, R) error) func(S, decision.Stamp, R) (decision.Outcome, error) {
	return planned[S](policy, func(p *plan, request R) error {
		if item := p.item(p.Ref.Name); item != nil {
			return step(p, item, request)
		}
		return p.Ref.NotFound()
	})
}
