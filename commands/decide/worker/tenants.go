package worker

import (
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// CheckTenants refuses a spec that leaves out a tenant whose work the worker of that name still has.
// The refusal does not name the tenant, since it goes to the worker.
func CheckTenants(state views.State, name string, spec *v1.WorkerSpec) error {
	served := spec.GetTenantUids()
	if len(served) == 0 {
		return nil
	}
	foreign := func(metadata *v1.Metadata) bool {
		return !slices.Contains(served, state.Tenant(metadata.GetTenant()).GetMetadata().GetUid())
	}
	if slices.ContainsFunc(state.ActorsOn(name), func(actor *v1.Actor) bool { return foreign(actor.GetMetadata()) }) ||
		slices.ContainsFunc(state.ExecutablesKeptBy(name), func(run *v1.Executable) bool { return foreign(run.GetMetadata()) }) {
		return apierr.Precondition("%s has work of tenants that this token does not cover; choose another name or, with the earlier token, drain it and delete its executables",
			kinds.Worker.Ref("", name))
	}
	return nil
}
