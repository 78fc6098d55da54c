package pool

import (
	"cmp"

	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateCreateItem(request *v1.CreateItemRequest, faults *apierr.Faults) {
	spec := request.GetSpec()
	faults.Check("spec.pool", kinds.Pool.CheckName(spec.GetPool()))
	checkText("spec.initialPhase", spec.GetInitialPhase(), faults)
	faults.Check("spec.initialUserData", CheckUserData(spec.GetInitialUserData()))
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

func removeItem(p *plan, item *v1.Item, _ *v1.DeleteItemRequest) error {
	p.dismiss(item)
	if item.GetStatus().GetDynamic() {
		return nil
	}
	return p.requireUnconfigured(p.poolOf(item))
}

// dismiss gets rid of an item, but not before its lease has ended. A dynamic one goes through the cleaner.
func (p *plan) dismiss(item *v1.Item) {
	switch status := item.GetStatus(); {
	case status.Leased() && !status.GetLeaving():
		p.change(item, &v1.ItemReclassified{Dynamic: status.GetDynamic(), Leaving: true})
	case status.Leased():
	case !status.GetDynamic():
		p.erase(item)
	case !condemned(status.GetPhase()):
		p.move(item, v1.PhaseToBeDeleted)
	}
}

func condemned(phase string) bool { return phase == v1.PhaseToBeDeleted || phase == v1.PhaseTombstone }
