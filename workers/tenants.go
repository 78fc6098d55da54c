package workers

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/commands/decide/tenant"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/workers/control"
	"github.com/roost/roost/workers/provision"
	"github.com/roost/roost/workers/provision/config"
)

// TenantSettings are the server's flags for provisioning tenants.
type TenantSettings struct {
	file, unitSize        string
	callTimeout, lastPoll time.Duration

	// Check sets these.
	configured map[string]config.Entry
	unitBytes  int64
}

// Bind adds the flags.
func (t *TenantSettings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&t.file, "provisioners", "", "a YAML file that names YDB and PostgreSQL provisioners")
	flags.DurationVar(&t.callTimeout, "provisioner-timeout", 30*time.Second, "how long one call to a provisioner may take")
	flags.DurationVar(&t.lastPoll, "provisioner-poll", 5*time.Second,
		"the longest wait before a provisioner is asked again how its work stands")
	flags.StringVar(&t.unitSize, "storage-unit-size", "1Gi", "how much of a local tenant's snapshots one storage unit holds")
}

// Check reads the provisioners' file, and reports each flag that cannot be used.
func (t *TenantSettings) Check(report func(flag string, err error)) {
	var err error
	t.unitBytes, err = quantity.Bytes(t.unitSize)
	if err != nil || t.unitBytes == 0 {
		report("storage-unit-size", cmp.Or(err, errors.New("must be more than 0")))
	}
	if t.file == "" {
		return
	}
	if t.configured, err = config.Read(t.file); err != nil {
		report("provisioners", err)
	}
}

// Policy is what the decisions know of the settings, once they are checked.
func (t TenantSettings) Policy(operationTimeout time.Duration) tenant.Policy {
	policy := tenant.Policy{Provisioners: map[string]tenant.Backend{}, OperationTimeout: operationTimeout, UnitBytes: uint64(t.unitBytes)}
	for name, entry := range t.configured {
		policy.Provisioners[name] = tenant.Postgres
		if entry.YDB != nil {
			policy.Provisioners[name] = tenant.YDB
		}
	}
	return policy
}

func (t *Term) tenants(env control.Env) control.Tenants {
	settings := t.config.Tenants
	tenants := control.Tenants{
		Env: env, CallTimeout: settings.callTimeout, MaxPollInterval: settings.lastPoll,
		Provisioners: map[string]provision.Provisioner{v1.LocalProvisioner: provision.Local{Snapshots: t.service.Snapshots.Blobs}},
	}
	for name, entry := range settings.configured {
		tenants.Provisioners[name] = entry.Provisioner()
	}
	return tenants
}

// tenantEnvironment returns the connection settings for a tenant's programs, passwords included.
func (s *Set) tenantEnvironment(tenant *v1.Tenant) ([]*v1.EnvVar, error) {
	backing, metadata := tenant.GetStatus().GetApplied(), tenant.GetMetadata()
	if backing == nil || backing.GetProvisioner() == v1.LocalProvisioner {
		return nil, nil
	}
	entry, known := s.config.Tenants.configured[backing.GetProvisioner()]
	if !known {
		return nil, fmt.Errorf("tenant %q needs the provisioner %q, which --provisioners does not name",
			metadata.GetName(), backing.GetProvisioner())
	}
	return entry.Provisioner().Environment(provision.Job{Tenant: metadata.GetName(), UID: metadata.GetUid(), Backing: backing})
}
