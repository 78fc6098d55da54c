package control

import (
	"context"
	"slices"
	"time"

	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/keys"
)

// RunKeyEraser erases the keys of deleted tenants: at once, after each deletion, and at every interval, until ctx ends.
func (e Env) RunKeyEraser(ctx context.Context, service *fleet.Service, interval time.Duration) error {
	return runPasses(ctx, e.Store, e.Logger, tenantDeleted, func(ctx context.Context) (time.Time, error) {
		// The keys are listed before the tenants are read. A key is made only for a tenant that
		// exists and uids are never reused, so a listed key without a tenant is safe to erase.
		owners, err := service.Keys.Owners()
		owners = slices.DeleteFunc(owners, func(name string) bool { return name == keys.SigningName || name == keys.RSASigningName })
		if err == nil && len(owners) > 0 {
			err = service.CatchUp(ctx)
		}
		if err == nil && len(owners) > 0 {
			owners, err = service.Gone(ctx, owners)
		}
		for i := 0; i < len(owners) && err == nil; i++ {
			err = service.Keys.Erase(owners[i])
		}
		return e.Store.Now().Add(interval), err
	})
}
