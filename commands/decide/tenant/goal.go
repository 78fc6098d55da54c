package tenant

import (
	"cmp"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// matchesSpec is the goal of a create or an update: the tenant is as its spec says.
func matchesSpec(object kinds.Object, _ bool) decision.Progress {
	tenant, _ := object.(*v1.Tenant)
	ref, status := kinds.RefOf(tenant), tenant.GetStatus()
	switch provisioned := status.Condition(v1.ConditionProvisioned); {
	case status.GetDeleting():
		return decision.Progress{Done: true, Err: apierr.New(v1.Error_ABORTED, "a later command deleted %s", ref)}
	case status.GetState() == v1.Tenant_FAILED:
		return failed(tenant)
	case status.GetState() == v1.Tenant_PAUSING:
		return decision.Progress{}
	case provisioned.GetStatus() == v1.Condition_FALSE:
		return decision.Progress{Done: true, Err: apierr.Precondition(
			"%s is %s with the units that it had, since operation %q failed: %s",
			ref, status.GetState(), status.GetOperation(), provisioned.GetMessage())}
	case provisioned.GetStatus() == v1.Condition_TRUE:
		return decision.Progress{Done: true}
	}
	return inProgress(tenant)
}

// removed is the goal of a delete.
func removed(object kinds.Object, deleted bool) decision.Progress {
	tenant, _ := object.(*v1.Tenant)
	switch status := tenant.GetStatus(); {
	case deleted:
		return decision.Progress{Done: true}
	case !status.GetDeleting():
		return decision.Progress{Done: true, Err: apierr.New(v1.Error_ABORTED, "the deletion of %s was cancelled", kinds.RefOf(tenant))}
	case status.GetState() == v1.Tenant_FAILED:
		return failed(tenant)
	}
	return inProgress(tenant)
}

func failed(tenant *v1.Tenant) decision.Progress {
	return decision.Progress{Done: true, Err: apierr.Precondition("%s FAILED: %s", kinds.RefOf(tenant), tenant.GetStatus().GetMessage())}
}

// inProgress is the progress of an unfinished operation. Its error tells a caller whose wait runs out what holds the tenant
// up.
func inProgress(tenant *v1.Tenant) decision.Progress {
	status := tenant.GetStatus()
	return decision.Progress{Err: apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s is still %s (%s); operation %q goes on",
		kinds.RefOf(tenant), status.GetState(), cmp.Or(status.GetMessage(), "at work"), status.GetOperation())}
}
