package pool

import (
	"cmp"
	"slices"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateCreateItem(request *v1.CreateItemRequest, violations *apierr.Faults) {
	spec := request.GetSpec()
	violations.Check("spec.pool", kinds.Pool.CheckName(spec.GetPool()))
	checkText("spec.initialPhase", spec.GetInitialPhase(), violations)
	violations.Check("spec.initialUserData", CheckUserData(spec.GetInitialUserData()))
}

func createItem(p *plan, request *v1.CreateItemRequest) error {
	metadata, spec := request.GetMetadata(), request.GetSpec()
	pool, ref := p.pool(spec.GetPool()), kinds.Pool.Ref(p.Ref.Tenant, spec.GetPool())
	switch {
	case p.item(p.Ref.Name) != nil:
		return p.Ref.AlreadyExists()
	case pool == nil:
		return apierr.About("spec.pool", apierr.Precondition("%s does not exist; create it first", ref))
	case deleting(pool):
		return apierr.Precondition("%s is DELETING, so it takes no items", ref)
	case pool.GetSpec().GetActors() != nil:
		return apierr.Precondition("%s is made of actors, and makes its items itself", ref)
	}
	if err := cmp.Or(p.requireReady(), rules.ItemQuota.Check(p.state.Tenant(p.Ref.Tenant), 1, p.itemsOf)); err != nil {
		return err
	}
	p.record(p.Ref, &v1.ItemCreated{
		Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec,
		Type: pool.ItemType(), Phase: cmp.Or(spec.GetInitialPhase(), initialPhase(pool.GetSpec())), Time: p.now(),
	})
	return p.requireUnconfigured(pool)
}

func checkFirstItems(request *v1.CreatePoolRequest, violations *apierr.Faults) {
	switch names := request.GetItems(); {
	case len(names) > v1.MaxItemsPerCreate:
		violations.Add("items", "has %d items; the limit is %d", len(names), v1.MaxItemsPerCreate)
	case len(names) > 0 && request.GetSpec().GetActors() != nil:
		violations.Add("items", "cannot be given for a pool of actors, which makes its items itself")
	default:
		for i, name := range names {
			path := codec.IndexPath("items", i)
			violations.Check(path, kinds.Item.CheckName(name))
			if slices.Contains(names[:i], name) {
				violations.Add(path, "names %s again", apierr.Quote(name))
			}
		}
	}
}

// createFirstItems adds items to the pool that the same decision creates.
func (p *plan) createFirstItems(pool *v1.Pool, names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		ref := kinds.Item.Ref(p.Ref.Tenant, name)
		if p.item(name) != nil {
			return ref.AlreadyExists()
		}
		p.record(ref, &v1.ItemCreated{
			Spec:  &v1.ItemSpec{Pool: p.Ref.Name},
			Type:  pool.ItemType(),
			Phase: initialPhase(pool.GetSpec()),
			Time:  p.now(),
		})
	}
	return rules.ItemQuota.Check(p.state.Tenant(p.Ref.Tenant), len(names), p.itemsOf)
}

func removeItem(p *plan, item *v1.Item, _ *v1.DeleteItemRequest) error {
	p.deleteWhenFree(item)
	if item.GetStatus().GetDynamic() {
		return nil
	}
	return p.requireUnconfigured(p.poolOf(item))
}

// deleteWhenFree deletes an item, but not before its lease has ended. A dynamic one goes through the cleaner.
func (p *plan) deleteWhenFree(item *v1.Item) {
	switch status := item.GetStatus(); {
	case status.Leased() && !status.GetLeaving():
		p.change(item, &v1.ItemReclassified{Dynamic: status.GetDynamic(), Leaving: true})
	case status.Leased():
	case !status.GetDynamic():
		p.erase(item)
	case !beingRemoved(status.GetPhase()):
		p.move(item, v1.PhaseToBeDeleted)
	}
}

func beingRemoved(phase string) bool {
	return phase == v1.PhaseToBeDeleted || phase == v1.PhaseTombstone
}
