package control

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// RunActorTimers does what is due of actors' holds, wake times, times to live, snapshots and
// usage, until ctx ends. The timers are in the views, so an actor that only waits takes no memory.
func (e Env) RunActorTimers(ctx context.Context) error {
	// planned is when the next pass comes anyway. Every wake sets a timer, as a rule a later one.
	var planned atomic.Int64
	return e.repeat(ctx, func(event projections.Applied) bool {
		actor, _ := event.Object.(*v1.Actor)
		due := actor.GetStatus().NextDue()
		return due != nil && due.AsTime().UnixMicro() < planned.Load()
	}, func(ctx context.Context) (time.Time, error) {
		planned.Store(math.MaxInt64) // until the read says otherwise, so that no event falls between
		next, err := e.tendDue(ctx)
		if err == nil {
			planned.Store(next.UnixMicro())
		}
		return next, err
	})
}

func (e Env) tendDue(ctx context.Context) (next time.Time, _ error) {
	const atOnce = 4 * maxSteps
	timers, err := e.Store.Timers(kinds.Actor, atOnce)
	if err != nil {
		return next, err
	}
	now := e.Store.Now()
	next = now.Add(time.Minute)
	if len(timers) > 0 && timers[0].Due.Before(next) {
		next = timers[0].Due
	}
	var sends errgroup.Group
	for _, timer := range timers {
		if ref := timer.Ref; !timer.Due.After(now) {
			sends.Go(func() error {
				return unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Tend, &v1.TendActorRequest{Name: ref.Name}))
			})
		}
	}
	return next, sends.Wait()
}
