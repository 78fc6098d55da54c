package control

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// RunActorTimers does what is due of actors' holds, wake times, times to live, snapshots and
// usage, until ctx ends. The timers are in the views, so an actor that only waits takes no memory.
func (e Env) RunActorTimers(ctx context.Context) error {
	return e.repeat(ctx, func(event projections.Applied) bool {
		actor, isActor := event.Object.(*v1.Actor)
		return isActor && actor.GetStatus().NextDue() != nil
	}, func(ctx context.Context) (time.Time, error) {
		const atOnce = 4 * maxSteps
		timers, err := e.Store.Timers(kinds.Actor, atOnce)
		if err != nil || len(timers) == 0 {
			return time.Time{}, err
		}
		var sends errgroup.Group
		for _, timer := range timers {
			if ref := timer.Ref; !timer.Due.After(time.Now()) {
				sends.Go(func() error {
					return unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Tend, &v1.TendActorRequest{Name: ref.Name}))
				})
			}
		}
		// A long wait is taken in parts, since its clock stands still while the machine sleeps.
		return slices.MinFunc([]time.Time{timers[0].Due, time.Now().Add(time.Minute)}, time.Time.Compare), sends.Wait()
	})
}

// RunTenantMeter logs, at every interval, the usage of the tenants for which it has changed, until ctx ends.
func (e Env) RunTenantMeter(ctx context.Context, interval time.Duration) error {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		var tenants []kinds.Ref
		err := e.Store.Read(func(s views.State) {
			for _, state := range kinds.Tenant.States() {
				tenants = append(tenants, s.Listed(kinds.Tenant, views.InState(state))...)
			}
		})
		if err != nil {
			return err
		}
		var sends errgroup.Group
		sends.SetLimit(maxSteps)
		for _, ref := range tenants {
			sends.Go(func() error {
				return e.Sender.Send(ctx, "", kinds.Tenant, subjects.Meter, &v1.MeterTenantRequest{Name: ref.Name})
			})
		}
		_ = sends.Wait() // the next count has all that this one lacks
	}
}
