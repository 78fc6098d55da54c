package executable

import (
	"cmp"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision/rules"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// limitsOf returns a run's limits with its tenant's defaults. It is nil for a run that has no sandbox, or no limits.
func (p *Plan) limitsOf(spec *v1.ExecutableSpec) *v1.Limits {
	if !spec.MaySandbox() {
		return nil
	}
	return placement.NewLimits(p.state, p.stamp.Ref.Tenant, spec.GetSandbox().GetLimits())
}

// checkTenant says why the tenant has no room for a run with the limits, beside the runs that this plan has placed.
func (p *Plan) checkTenant(limits *v1.Limits) error {
	tenant := p.state.Tenant(p.stamp.Ref.Tenant)
	inUse := func(name string) v1.Amounts {
		sum := p.state.LimitsInUse(name)
		for _, reserved := range p.reserved {
			sum = sum.Plus(reserved.Limits)
		}
		return sum
	}
	return cmp.Or(
		rules.LogQuota.Check(tenant, 1, p.state.LogBytes),
		rules.CheckMaxima(tenant, limits),
		rules.RoomForLimits(tenant, limits, inUse),
	)
}

// largeEnough reports whether a worker could take the limits if it ran nothing else.
func largeEnough(worker *v1.Worker, limits *v1.Limits) bool {
	return placement.Shortfall(quantity.OfLimits(limits).Resources(), worker.GetSpec().GetCapacity(), nil) == nil
}

// hasCapacity reports whether a worker has enough left for the limits.
func (p *Plan) hasCapacity(worker *v1.Worker, limits *v1.Limits) bool {
	if limits == nil || worker.GetSpec().GetCapacity() == nil {
		return true
	}
	name := worker.GetMetadata().GetName()
	needed := quantity.OfLimits(limits).Plus(p.reserved[name].Limits)
	return placement.Shortfall(needed.Resources(), worker.GetSpec().GetCapacity(), p.state.Reserved(name)) == nil
}

// noCapacity is the refusal of workers that have room for one more run, but not for its limits.
func noCapacity(limits *v1.Limits) string {
	return "none has the capacity left for its limits (" + placement.Describe(quantity.OfLimits(limits).Resources()) +
		"); lower those, or have the admin raise a worker's --cpu or --memory"
}

// atQuota returns why the tenant's quotas let no further run be placed. Replicas and chores have no caller to refuse, so
// they wait for it.
func (p *Plan) atQuota(limits *v1.Limits) error {
	err := rules.ExecutableQuota.Check(p.state.Tenant(p.stamp.Ref.Tenant), 1, func(tenant string) int {
		used := p.state.PlacedExecutables(tenant)
		for _, count := range p.placed {
			used += count
		}
		return used
	})
	return cmp.Or(err, p.checkTenant(limits))
}
