package pool

import (
	"slices"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateAcquireNamed(request *v1.AcquireItemRequest, violations *apierr.Faults) {
	checkTerms(request, violations)
	if count := 1 + len(request.GetOthers()); count > maxNamed {
		violations.Add("others", "makes %d items; the limit is %d", count, maxNamed)
	}
	for i, name := range request.GetOthers() {
		violations.Check(codec.IndexPath("others", i), kinds.Item.CheckName(name))
	}
}

func acquireNamed(p *plan, request *v1.AcquireItemRequest) error {
	return p.eachNamed(request, func(item *v1.Item) { p.leaseWithParts(item, request) })
}

func pollNamed(p *plan, request *v1.AcquireItemRequest) error {
	return p.eachNamed(request, func(item *v1.Item) {
		p.lease(item, &v1.ItemLeased{Owner: request.GetOwner(), Phase: request.GetDest()})
	})
}

func (p *plan) eachNamed(request *v1.AcquireItemRequest, lease func(*v1.Item)) error {
	var items []*v1.Item
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{p.Ref.Name}, request.GetOthers()...)))) {
		ref, item := kinds.Item.Ref(p.Ref.Tenant, name), p.item(name)
		switch status, phase := item.GetStatus(), wanted(request.GetPhase()); {
		case item == nil:
			return ref.NotFound()
		case status.Leased():
			return apierr.Precondition("%s is leased to %s", ref, apierr.Quote(status.GetOwner()))
		case status.GetPhase() != phase:
			return apierr.Precondition("%s is %s, not %s", ref, apierr.Quote(status.GetPhase()), apierr.Quote(phase))
		}
		items = append(items, item)
	}
	slices.SortStableFunc(items, func(a, b *v1.Item) int {
		return a.GetStatus().GetTouchTime().AsTime().Compare(b.GetStatus().GetTouchTime().AsTime())
	})
	for _, item := range items {
		if !p.touched[kinds.RefOf(item)] {
			lease(item)
		}
		p.Shown = append(p.Shown, decision.Shown{Field: "items", Ref: kinds.RefOf(item)})
	}
	if p.bytes > maxStepBytes {
		return apierr.Invalid("others", "have %d bytes of user data; the limit for one command is %d", p.bytes, maxStepBytes)
	}
	return nil
}
