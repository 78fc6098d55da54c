package control

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/fleet"
)

// maxUnerased bounds the deleted actors that wait for the eraser. A sweep finds the rest.
const maxUnerased = 10_000

// RunLogEraser erases the kept logs of each actor that is deleted, until ctx ends. At once, and then at
// every interval, it also looks for those that a crash or a late upload has left.
func (e Env) RunLogEraser(ctx context.Context, service *fleet.Service, interval time.Duration) error {
	var (
		mu        sync.Mutex
		deleted   []*v1.Metadata
		nextSweep time.Time
	)
	return runPasses(ctx, e.Store, e.Logger, func(event projections.Applied) bool {
		if event.Ref.Kind != kinds.Actor || !event.Deleted {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		if len(deleted) < maxUnerased {
			deleted = append(deleted, &v1.Metadata{Tenant: event.Ref.Tenant, Name: event.Ref.Name, Uid: event.Object.GetMetadata().GetUid()})
		}
		return true
	}, func(ctx context.Context) (_ time.Time, err error) {
		mu.Lock()
		due := deleted
		deleted = nil
		mu.Unlock()
		for i := 0; i < len(due) && err == nil; i++ {
			err = service.EraseLogs(ctx, kinds.Actor.Ref(due[i].GetTenant(), due[i].GetName()), due[i].GetUid())
		}
		if err != nil {
			nextSweep = time.Time{} // the next pass sweeps, and so finds those that are left
		} else if e.Store.Now().After(nextSweep) {
			err = e.sweepLogs(ctx, service)
			if err == nil {
				nextSweep = e.Store.Now().Add(interval)
			}
		}
		return nextSweep, err
	})
}

func (e Env) sweepLogs(ctx context.Context, service *fleet.Service) error {
	var tenants []kinds.Ref
	err := e.Store.Read(func(s views.State) { tenants = s.Indexed(kinds.Tenant, views.InState(v1.Tenant_READY.String())) })
	for i := 0; i < len(tenants) && err == nil; i++ {
		err = errors.Join(ctx.Err(), service.SweepLogs(ctx, tenants[i].Name))
	}
	return err
}
