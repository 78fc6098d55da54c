package commands

import (
	"sync"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// rates holds each tenant's tokens to its quota of commands a second. A second's worth may come at once.
type rates struct {
	store *projections.Store

	mu sync.Mutex
	// paid has, for each tenant, the time by which its commands so far are within its quota.
	paid   map[string]time.Time
	tidied time.Time
}

func (r *rates) admit(tenant string, now time.Time) error {
	var quota uint32
	if err := r.store.Read(func(s views.State) { quota = s.Tenant(tenant).GetSpec().GetQuotas().GetCommandsPerSecond() }); err != nil || quota == 0 {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.tidied) > time.Minute {
		r.tidy(now)
	}
	cost, owed := time.Second/time.Duration(quota), max(0, r.paid[tenant].Sub(now))
	if owed+cost > time.Second {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s has used %d of its quota of %d commands a second. This one was not applied; try again in %s",
			kinds.Tenant.Ref("", tenant), quota, quota, (owed + cost - time.Second + time.Millisecond).Truncate(time.Millisecond))
	}
	r.paid[tenant] = now.Add(owed + cost)
	return nil
}

func (r *rates) tidy(now time.Time) {
	for tenant, paid := range r.paid {
		if paid.Before(now) {
			delete(r.paid, tenant)
		}
	}
	r.tidied = now
}

// Charge counts a command that one of the server's own parts sends for a tenant's program against that tenant's quota.
func (w *Writer) Charge(tenant string) error { return w.rates.admit(tenant, time.Now()) }
