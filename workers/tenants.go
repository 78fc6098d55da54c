package workers

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/commands/tenant"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/control"
	"github.com/roost/roost/workers/internal/provision"
)

// TenantSettings are those of provisioners and their operations.
type TenantSettings struct{}

// Bind makes a flag of each setting.
func (*TenantSettings) Bind(*pflag.FlagSet) {}

// Check reads the flags that need reading, and tells fault of each one's error, or nil.
func (*TenantSettings) Check(func(flag string, err error)) {}

// Policy is what the decisions need to know.
func (TenantSettings) Policy(operationTimeout time.Duration) tenant.Policy {
	return tenant.Policy{Provisioners: []string{provision.LocalName}, OperationTimeout: operationTimeout}
}

func (s *Set) startTenants(ctx context.Context, env control.Env) {
	s.control(func() error {
		return env.RunOperations(ctx, map[string]provision.Provisioner{provision.LocalName: provision.Local{Snapshots: s.desk.Snapshots}})
	})
}

// tenantEnvironment returns the connection settings for a tenant's programs.
func (*Set) tenantEnvironment(*v1.Tenant) ([]*v1.EnvVar, error) { return nil, nil }
