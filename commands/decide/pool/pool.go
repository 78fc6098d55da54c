package pool

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateCreate(request *v1.CreatePoolRequest, violations *apierr.Faults) {
	CheckSpec(request.GetMetadata().GetName(), request.GetSpec(), violations)
	checkFirstItems(request, violations)
}

func validateUpdate(request *v1.UpdatePoolRequest, violations *apierr.Faults) {
	CheckSpec(cmp.Or(request.GetName(), request.GetMetadata().GetName()), request.GetSpec(), violations)
}

func create(p *plan, request *v1.CreatePoolRequest) error {
	if err := p.requireReady(); err != nil {
		return err
	}
	if p.pool(p.Ref.Name) != nil {
		return p.Ref.AlreadyExists()
	}
	metadata, spec := request.GetMetadata(), cmp.Or(request.GetSpec(), &v1.PoolSpec{})
	p.record(p.Ref, &v1.PoolCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec})
	return cmp.Or(p.requireTag(spec.GetActors().GetTag()), p.createFirstItems(&v1.Pool{Metadata: metadata, Spec: spec}, request.GetItems()))
}

func (p *plan) requireReady() error {
	return rules.RequireReady(p.Ref.Tenant, p.state.Tenant(p.Ref.Tenant))
}

// requireInService is for the Boskos config and import, without which the server does not start.
func (p *plan) requireInService() error {
	return rules.RequireInService(p.Ref.Tenant, p.state.Tenant(p.Ref.Tenant))
}

func (p *plan) requireTag(given *v1.TagReference) error {
	if given == nil {
		return nil
	}
	ref := kinds.Tag.Ref(cmp.Or(given.GetTenant(), p.Ref.Tenant), given.GetName())
	tag := p.state.Tag(ref.Tenant, ref.Name)
	if tag == nil || ref.Tenant != p.Ref.Tenant && tag.GetSpec().GetScope() != v1.Visibility_PUBLISHED {
		return apierr.About("spec.actors.tag", apierr.Precondition("%s does not exist, or is another tenant's and not PUBLISHED", ref))
	}
	return nil
}

// requireUnconfigured refuses a change that the next sync of the Boskos config would undo.
func (p *plan) requireUnconfigured(pool *v1.Pool) error {
	if pool.GetStatus().GetConfigured() && !deleting(pool) && p.policy.ConfigTenant == p.Ref.Tenant {
		return apierr.Precondition("the Boskos config defines %s and its items; change that file", kinds.RefOf(pool))
	}
	return nil
}

// update also cancels a deletion, which is the way out for a pool whose cleaner always fails.
func update(p *plan, pool *v1.Pool, request *v1.UpdatePoolRequest) error {
	metadata, err := rules.Revised(p.Ref, pool.GetMetadata(), request.GetMetadata())
	old, spec := pool.GetSpec(), cmp.Or(request.GetSpec(), pool.GetSpec())
	err = cmp.Or(err, p.requireUnconfigured(pool))
	switch {
	case err != nil:
		return err
	case !deleting(pool) && proto.Equal(spec, old) && rules.SameMetadata(metadata, pool.GetMetadata()):
		return nil
	case cmp.Or(spec.GetType(), p.Ref.Name) != pool.ItemType():
		return apierr.Invalid("spec.type", "cannot be changed from %s", apierr.Quote(pool.ItemType()))
	case (spec.GetActors() == nil) != (old.GetActors() == nil):
		return apierr.Invalid("spec.actors", "cannot be added or taken away; make another pool")
	}
	p.record(p.Ref, &v1.PoolUpdated{
		Labels:       metadata.GetLabels(),
		Annotations:  metadata.GetAnnotations(),
		Spec:         spec,
		ImportDigest: pool.GetStatus().GetImportDigest(),
	})
	return p.requireTag(spec.GetActors().GetTag())
}

// remove also takes over the deletion of a pool that has left the Boskos config, which may be waiting for an outside cleaner
// that never comes.
func remove(p *plan, pool *v1.Pool, _ *v1.DeletePoolRequest) error {
	if !deleting(pool) || pool.GetStatus().GetConfigured() {
		p.record(p.Ref, &v1.PoolDeleteRequested{})
	}
	return p.requireUnconfigured(pool)
}

func deleting(pool *v1.Pool) bool { return pool.GetStatus().GetState() == v1.Pool_DELETING }

func maxCount(pool *v1.Pool) int {
	if deleting(pool) {
		return 0
	}
	return int(cmp.Or(pool.GetSpec().GetMaxCount(), pool.GetSpec().GetActors().GetWarm()))
}

func initialPhase(spec *v1.PoolSpec) string {
	if spec.GetBuilder() != nil || spec.GetActors() != nil {
		return cmp.Or(spec.GetInitialPhase(), v1.PhaseDirty)
	}
	return cmp.Or(spec.GetInitialPhase(), v1.PhaseFree)
}

func releasePhase(pool *v1.Pool) string {
	if pool.GetSpec().Cleans() || pool.GetStatus().GetConfigured() {
		return cmp.Or(pool.GetSpec().GetReleasePhase(), v1.PhaseDirty)
	}
	return cmp.Or(pool.GetSpec().GetReleasePhase(), v1.PhaseFree)
}

// removes reports whether Roost itself removes the pool's toBeDeleted items. For a pool of the Boskos config, another
// program may.
func removes(pool *v1.Pool) bool {
	return pool.GetSpec().GetCleaner() != nil || !pool.GetStatus().GetConfigured()
}

// Erase deletes a pool or an item with its tenant. It waits for no lease and no cleaner.
func Erase(state views.State, stamp decision.Stamp) decision.Outcome {
	p := &plan{Stamp: stamp, state: state}
	if stamp.Ref.Kind == kinds.Item {
		item := p.item(stamp.Ref.Name)
		if item.GetStatus().Leased() {
			p.change(item, &v1.ItemReleased{Phase: v1.PhaseToBeDeleted, Time: p.now()})
		}
		if item != nil {
			p.erase(item)
		}
	} else if pool := p.pool(stamp.Ref.Name); pool != nil && (!deleting(pool) || pool.GetStatus().GetConfigured()) {
		p.record(stamp.Ref, &v1.PoolDeleteRequested{})
	}
	return p.Outcome
}
