package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Tenants is the fold of tenants.
func Tenants() Fold { return foldOf(newTenant, updateTenant, nil) }

// Tenant reads one tenant.
func (s State) Tenant(name string) *v1.Tenant {
	return get[*v1.Tenant](s, kinds.Tenant.Ref("", name))
}

// Held counts a tenant's objects of a kind, less snapshots that have expired.
func (s State) Held(tenant string, kind kinds.Kind) int {
	return s.Count(kind, inTenant(tenant))
}

func newTenant(e *v1.TenantCreated) *v1.Tenant {
	return &v1.Tenant{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(),
		Status:   &v1.TenantStatus{State: v1.Tenant_PROVISIONING, Operation: e.GetOperation()},
	}
}

func updateTenant(tenant *v1.Tenant, event proto.Message) fate {
	status := tenant.GetStatus()
	switch e := event.(type) {
	case *v1.TenantProvisioned:
		status.State = v1.Tenant_READY
	case *v1.TenantFailed:
		status.State, status.Message = v1.Tenant_FAILED, e.GetMessage()
	case *v1.TenantDeleteRequested:
		status.State, status.Message, status.Operation = v1.Tenant_DELETING, "", e.GetOperation()
	case *v1.TenantDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}
