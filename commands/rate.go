package commands

import (
	"maps"
	"sync"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// Charge counts one command against a tenant's quota of commands a second, or refuses it. The empty tenant has no quota.
// The writer charges the commands of a tenant's tokens itself. This is for other work that is done on a tenant's behalf.
func (w *Writer) Charge(tenant string) error {
	if tenant == "" {
		return nil
	}
	return w.rates.admit(tenant, time.Now())
}

// rateLimiter holds each tenant to its quota of commands a second. A second's worth may come at once.
type rateLimiter struct {
	store *projections.Store

	mu sync.Mutex
	// paidUntil has, for each tenant, the time at which its quota will have covered all its commands so far.
	paidUntil map[string]time.Time
	pruned    time.Time
}

func (r *rateLimiter) admit(tenant string, now time.Time) error {
	var quota uint32
	err := r.store.Read(func(s views.State) { quota = s.Tenant(tenant).GetSpec().GetQuotas().GetCommandsPerSecond() })
	if err != nil || quota == 0 {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.pruned) > time.Minute {
		maps.DeleteFunc(r.paidUntil, func(_ string, until time.Time) bool { return until.Before(now) })
		r.pruned = now
	}
	debt := max(0, r.paidUntil[tenant].Sub(now)) + time.Second/time.Duration(quota)
	if debt > time.Second {
		wait := (debt - time.Second + time.Millisecond).Truncate(time.Millisecond)
		return overloadError("%s has used %d of its quota of %d commands a second. This one was not applied; try again in %s",
			kinds.Tenant.Ref("", tenant), quota, quota, wait)
	}
	r.paidUntil[tenant] = now.Add(debt)
	return nil
}
