package access

import (
	"slices"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// limited reports whether the caller is a worker whose token names its tenants.
func (c Caller) limited() bool { return len(c.token.GetSpec().GetTenants()) > 0 }

// CheckServes refuses a worker whose token does not cover a tenant. A later tenant of the same name is another.
func CheckServes(store *projections.Store, c Caller, tenant string) error {
	if !c.limited() {
		return nil
	}
	if at := slices.Index(c.token.GetSpec().GetTenants(), tenant); at >= 0 {
		var current *v1.Tenant
		err := store.Read(func(s views.State) { current = s.Tenant(tenant) })
		// A worker still clears up after a tenant that is gone.
		if err != nil || current == nil || current.GetMetadata().GetUid() == c.token.GetStatus().GetTenantUids()[at] {
			return err
		}
	}
	return c.refusal(serve, kinds.Tenant.Ref("", tenant))
}

// checkWorker keeps a limited token from the work of a worker that has joined with a wider one.
// So all that is placed on the worker is of the token's tenants.
func (c Caller) checkWorker(state views.State, ref kinds.Ref) error {
	if !c.limited() {
		return nil
	}
	served := state.Worker(ref.Name).GetSpec().GetTenantUids()
	uncovered := func(uid string) bool { return !slices.Contains(c.token.GetStatus().GetTenantUids(), uid) }
	if len(served) > 0 && !slices.ContainsFunc(served, uncovered) {
		return nil
	}
	return apierr.New(v1.Error_PERMISSION_DENIED, "%s is limited to tenants, and %s has not joined with that limit",
		kinds.RefOf(c.token), ref)
}
