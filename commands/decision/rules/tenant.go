package rules

import (
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// RequireReady returns FAILED_PRECONDITION unless the named tenant is READY.
func RequireReady(name string, tenant *v1.Tenant) error {
	ref := kinds.Tenant.Ref("", name)
	switch state := tenant.GetStatus().GetState(); {
	case tenant == nil:
		return apierr.Precondition("%s does not exist; create it first", ref)
	case state == v1.Tenant_PROVISIONING:
		return apierr.Precondition("%s is still PROVISIONING; give its create a `wait`", ref)
	case state == v1.Tenant_PENDING:
		return apierr.Precondition("%s is PENDING, %s", ref, tenant.GetStatus().GetMessage())
	case state == v1.Tenant_PAUSING || state == v1.Tenant_PAUSED:
		return apierr.Precondition("%s is %s; resume the tenant first", ref, state)
	case state != v1.Tenant_READY:
		return apierr.Precondition("%s is %s, not READY", ref, state)
	}
	return nil
}

// RequireInService is like RequireReady, but also accepts a paused tenant. It is for the commands that work during a pause.
func RequireInService(name string, tenant *v1.Tenant) error {
	if state := tenant.GetStatus().GetState(); state == v1.Tenant_PAUSING || state == v1.Tenant_PAUSED {
		return nil
	}
	return RequireReady(name, tenant)
}

// GetsSecrets reports whether a program of a tenant is given secrets, or the settings of a database.
func GetsSecrets(spec *v1.ExecutableSpec, tenant *v1.Tenant) bool {
	provisioner := tenant.GetSpec().GetProvisioner()
	return len(spec.SecretNames()) > 0 || provisioner != "" && provisioner != v1.LocalProvisioner
}
