package control

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/sys/clock"
)

// changeFeed is the part of the store that a loop waits on.
type changeFeed interface {
	Listen(func(projections.Applied)) (stop func())
	Clock() *clock.Clock
}

// pass does all of a controller's present work. It returns the log time at which it should be
// called again, or the zero time to wait for an event.
type pass func(context.Context) (time.Time, error)

// minPassInterval spaces passes, so that a burst of events costs only a few.
const minPassInterval = 10 * time.Millisecond

// runPasses makes a pass at once, after the events that matter, and when the pass asks for it, until ctx ends.
// Matters runs in the writer's goroutine, so it must be quick and must not read the views.
func runPasses(ctx context.Context, feed changeFeed, logger *zap.Logger, matters func(projections.Applied) bool, pass pass) error {
	wake := make(chan struct{}, 1)
	defer feed.Listen(func(event projections.Applied) {
		if matters(event) {
			signal(wake)
		}
	})()
	for failures := 0; ctx.Err() == nil; {
		next, err := pass(ctx)
		if err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			delay := afterError.Delay(failures)
			failures++
			logger.Warn("a controller's pass failed", zap.Duration("retry", delay), zap.Error(err))
			next = feed.Clock().Now().Add(delay)
		}
		time.Sleep(minPassInterval)
		feed.Clock().Wait(ctx, next, wake)
	}
	return nil
}
