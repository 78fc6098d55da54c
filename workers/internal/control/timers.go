package control

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// RunExecutableTimers ends overlong waits and deletes old runs, until ctx ends. The
// timers are in the views, so a run that only waits to be deleted takes no memory.
func (e Env) RunExecutableTimers(ctx context.Context) error {
	return e.repeat(ctx, func(event projections.Applied) bool {
		run, _ := event.Object.(*v1.Executable)
		return run.GetStatus().GetPendingDeadline() != nil || run.GetStatus().GetCollectTime() != nil
	}, e.expireDue)
}

func (e Env) expireDue(ctx context.Context) (next time.Time, err error) {
	timers, err := e.Store.Timers(kinds.Executable, maxSteps)
	if err != nil || len(timers) == 0 {
		return time.Time{}, err
	}
	var sends errgroup.Group
	for _, timer := range timers {
		if ref := timer.Ref; !timer.Due.After(time.Now()) {
			sends.Go(func() error {
				return unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Expire, &v1.ExpireExecutableRequest{Name: ref.Name}))
			})
		}
	}
	return timers[0].Due, sends.Wait()
}

func unlessGone(err error) error {
	if apierr.Code(err) == v1.Error_NOT_FOUND {
		return nil
	}
	return err
}

// repeat makes a pass at once, after the events that matter, and when the pass asks
// for it, until ctx ends. Passes are spaced, so that a burst of events costs only a few.
func (e Env) repeat(ctx context.Context, matters func(projections.Applied) bool, pass func(context.Context) (time.Time, error)) error {
	const spacing = 10 * time.Millisecond
	wake := make(chan struct{}, 1)
	defer e.Store.Listen(func(event projections.Applied) {
		if matters(event) {
			signal(wake)
		}
	})()
	for delay := firstDelay; ctx.Err() == nil; {
		next, err := pass(ctx)
		if err == nil {
			delay = firstDelay
		} else if ctx.Err() == nil {
			e.Logger.Warn("a controller's pass failed", zap.Duration("retry", delay), zap.Error(err))
			next, delay = time.Now().Add(delay), min(2*delay, lastDelay)
		}
		time.Sleep(spacing)
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-due:
		}
	}
	return nil
}
