package rules

import v1 "github.com/roost/roost/proto/roost/v1"

// GetsSecrets reports whether a program of a tenant is given secrets, or the settings of a database.
func GetsSecrets(spec *v1.ExecutableSpec, tenant *v1.Tenant) bool {
	provisioner := tenant.GetSpec().GetProvisioner()
	return len(spec.SecretNames()) > 0 || provisioner != "" && provisioner != v1.LocalProvisioner
}
