package placement

import (
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// WorkerReads is the state that WorkersFor needs.
type WorkerReads interface {
	Tenant(name string) *v1.Tenant
	ActiveWorkers() []*v1.Worker
}

// WorkersFor returns the active workers, less those that are limited to other tenants.
func WorkersFor(state WorkerReads, tenant string) []*v1.Worker {
	return slices.DeleteFunc(slices.Clone(state.ActiveWorkers()), func(worker *v1.Worker) bool {
		return len(worker.GetSpec().GetTenantUids()) > 0 && !serves(worker, state.Tenant(tenant))
	})
}

// serves reports whether a worker's token covers a tenant.
func serves(worker *v1.Worker, tenant *v1.Tenant) bool {
	served := worker.GetSpec().GetTenantUids()
	return len(served) == 0 || slices.Contains(served, tenant.GetMetadata().GetUid())
}

// ExplainLimited adds a note to a refusal if some workers were left out because they serve only other tenants.
func ExplainLimited(state WorkerReads, tenant, refusal string) string {
	if len(WorkersFor(state, tenant)) == len(state.ActiveWorkers()) {
		return refusal
	}
	return refusal + " (workers whose tokens are limited to other tenants do not count)"
}

// tenantView is the state with only the workers that serve one tenant.
type tenantView struct {
	Reads
	tenant string
}

func (v tenantView) ActiveWorkers() []*v1.Worker { return WorkersFor(v.Reads, v.tenant) }

// findServing is findWorker among the workers that serve the actor's tenant.
func findServing(state Reads, actor *v1.Actor, forced bool) Result {
	tenant := actor.GetMetadata().GetTenant()
	result := findWorker(tenantView{state, tenant}, actor, forced)
	if result.Eligible == 0 && !result.Final {
		result.Refusal = ExplainLimited(state, tenant, result.Refusal)
	}
	return result
}
