package executable

import (
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// A run cannot be put to sleep, and to kill it would lose its work. So capacity is shared when runs are admitted:
// an untrusted tenant's sandboxed runs may take half of each worker. So that any run that fits a worker can start,
// the tenant may go over that on one worker, with a run that is its only one there.

// share is one of a worker's limits, with the tenant's quota that takes the place of the share if the admin sets it.
type share struct{ flag, quota string }

var (
	noShare     share
	cpuShare    = share{"--cpu", "cpu"}
	memoryShare = share{"--memory", "memory"}
	countShare  = share{"--max-executables", "executables"}
)

// refusal gives no amounts, so that a waiting run's message does not change with every other run that starts or ends.
func (s share) refusal() string {
	return fmt.Sprintf("its tenant's executables would have more than their share, which is half of a worker's %s; "+
		"stop another of them, lower its limits, or have the admin set the tenant's quota %s, which replaces the share", s.flag, s.quota)
}

// shareInTheWay returns the share that keeps a run with the limits off a worker, or noShare.
func (p *Plan) shareInTheWay(worker *v1.Worker, limits *v1.Limits) share {
	tenant := p.state.Tenant(p.stamp.Ref.Tenant)
	if limits == nil || tenant.GetSpec().GetTrusted() {
		return noShare
	}
	before := p.loadOn(worker)
	exceeded := exceededShare(tenant, worker, before.Plus(loadOf(limits)))
	if exceeded != noShare && before.Runs == 0 && !p.overShareAnywhere(tenant) {
		return noShare
	}
	return exceeded
}

// overShareAnywhere reports whether the tenant has used its one exception.
func (p *Plan) overShareAnywhere(tenant *v1.Tenant) bool {
	return slices.ContainsFunc(p.state.ActiveWorkers(), func(worker *v1.Worker) bool {
		return exceededShare(tenant, worker, p.loadOn(worker)) != noShare
	})
}

// loadOn is what the tenant's sandboxed runs take of a worker, with those that this plan has placed.
func (p *Plan) loadOn(worker *v1.Worker) views.RunLoad {
	name := worker.GetMetadata().GetName()
	return p.state.RunLoadOn(name, p.stamp.Ref.Tenant).Plus(p.reserved[name])
}

func loadOf(limits *v1.Limits) views.RunLoad {
	if limits == nil {
		return views.RunLoad{}
	}
	return views.RunLoad{Runs: 1, Limits: quantity.OfLimits(limits)}
}

// exceededShare returns the first share of a worker that the load is over, or noShare.
func exceededShare(tenant *v1.Tenant, worker *v1.Worker, load views.RunLoad) share {
	spec, quotas := worker.GetSpec(), tenant.GetSpec().GetQuotas()
	totals := quantity.OfLimits(rules.Totals(quotas))
	over := func(used, capacity int64) bool { return capacity > 0 && used > max(rules.Share(capacity), 1) }
	switch {
	case len(spec.GetTenantUids()) == 1:
		return noShare // no other tenant can use this worker
	case totals.MilliCPU == 0 && over(load.Limits.MilliCPU, spec.GetCapacity().GetMilliCpu()):
		return cpuShare
	case totals.MemoryBytes == 0 && over(load.Limits.MemoryBytes, spec.GetCapacity().GetMemoryBytes()):
		return memoryShare
	case !rules.ExecutableQuota.IsSet(tenant) && over(load.Runs, int64(spec.GetMaxExecutables())):
		return countShare
	}
	return noShare
}
