package control

import (
	"context"
	"slices"
	"time"

	"github.com/roost/roost/workers/fleet/desk"
	"github.com/roost/roost/workers/keys"
)

// RunKeyEraser erases the keys of deleted tenants: at once, after each deletion, and at every interval, until ctx ends.
func (e Env) RunKeyEraser(ctx context.Context, d *desk.Desk, interval time.Duration) error {
	return e.repeat(ctx, tenantDeleted, func(ctx context.Context) (time.Time, error) {
		// Listed first: a uid that is no tenant's afterwards never will be.
		owners, err := d.Keys.Owners()
		owners = slices.DeleteFunc(owners, func(name string) bool { return name == keys.SigningName || name == keys.RSASigningName })
		if err == nil && len(owners) > 0 {
			err = d.CatchUp(ctx)
		}
		if err == nil && len(owners) > 0 {
			owners, err = d.Gone(ctx, owners)
		}
		for i := 0; i < len(owners) && err == nil; i++ {
			err = d.Keys.Erase(owners[i])
		}
		return e.Store.Now().Add(interval), err
	})
}
