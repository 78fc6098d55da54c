package pool

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// An item's parts are the items that it is built from. They are stored as the clients of Mason, Boskos's builder,
// expect: a YAML list under partsKey in the item's user data, and each part in a phase that is the item's name.
const partsKey = "leasedResources"

func listedParts(item *v1.Item) []string {
	text := item.GetStatus().GetUserData()[partsKey]
	var listed []string
	if text == "" || yaml.Unmarshal([]byte(text), &listed) != nil {
		return nil // then it is only user data
	}
	return slices.Compact(slices.Sorted(slices.Values(listed[:min(len(listed), maxNeeds)])))
}

// partsOf returns the parts that are kept for an item or leased with it, and that the plan has not touched.
func (p *plan) partsOf(item *v1.Item) (parts []*v1.Item) {
	parent := item.GetMetadata().GetName()
	for _, name := range listedParts(item) {
		if name == parent || kinds.Item.CheckName(name) != nil {
			continue
		}
		part := p.item(name)
		status := part.GetStatus()
		if part != nil && !p.touched[kinds.RefOf(part)] &&
			(status.GetParent() == parent || !status.Leased() && status.GetPhase() == parent) {
			parts = append(parts, part)
		}
	}
	return parts
}

// returnParts ends the leases of an item's parts. They stay reserved for the item, unless scrap is set, which makes them
// dirty.
func (p *plan) returnParts(item *v1.Item, scrap bool) {
	dest := item.GetMetadata().GetName()
	if scrap {
		dest = v1.PhaseDirty
	}
	for _, part := range p.partsOf(item) {
		if part.GetStatus().Leased() {
			p.endLease(part, dest, v1.ItemReleased_CAUSE_UNSPECIFIED)
		} else if scrap {
			p.move(part, dest)
		}
	}
}

// findParts returns free items for one build, by type, or else a type that has too few.
func (p *plan) findParts(pool *v1.Pool) (found map[string][]*v1.Item, lacking string) {
	needs, found := pool.GetSpec().GetNeeds(), map[string][]*v1.Item{}
	for _, needed := range slices.Sorted(maps.Keys(needs)) {
		for i := range int(needs[needed]) {
			part := p.state.ItemAt(kinds.Pool.Ref(p.Ref.Tenant, names.OfType(needed)), views.Idle(v1.PhaseFree), i)
			if part == nil {
				return nil, needed
			}
			found[needed] = append(found[needed], part)
		}
	}
	return found, ""
}

// leaseParts leases the parts of a build, and returns their names by type and the user data that lists them.
func (p *plan) leaseParts(item *v1.Item, found map[string][]*v1.Item) (byType map[string][]string, userData map[string]string) {
	var all []string
	byType, userData = map[string][]string{}, map[string]string{partsKey: ""}
	for _, needed := range slices.Sorted(maps.Keys(found)) {
		for _, part := range found[needed] {
			p.lease(part, &v1.ItemLeased{Owner: choreOwner, Phase: v1.PhaseLeased, Parent: item.GetMetadata().GetName()})
			byType[needed] = append(byType[needed], part.GetMetadata().GetName())
		}
		all = append(all, byType[needed]...)
	}
	if len(all) > 0 {
		text, _ := yaml.Marshal(all) // strings always marshal
		userData[partsKey] = string(text)
	}
	return byType, userData
}
