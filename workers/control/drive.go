// Package control holds the controllers. Each is woken by a change, reads the
// current view, acts, and reports by command. Unfinished work is indexed in the
// views, so a restart takes it up again.
package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/clock"
	"github.com/roost/roost/workers/protocol/report"
)

// Env is what every controller works with.
type Env struct {
	Store  *projections.Store
	Sender report.Sender
	Logger *zap.Logger
}

const (
	maxSteps = 64 // at once, for each controller
	// After an error the delay doubles between these.
	firstDelay = 100 * time.Millisecond
	lastDelay  = 30 * time.Second
)

// step moves one object on. It returns the log time at which it should be called again, or the
// zero time for not until the object changes.
type step func(context.Context, kinds.Ref) (time.Time, error)

// scope is the objects that a controller looks after.
type scope struct {
	// concerns returns the object that an event gives work to, if any.
	concerns func(projections.Applied) (kinds.Ref, bool)
	atStart  func(views.State) []kinds.Ref
}

func inState(kind kinds.Kind, states ...string) scope {
	return scope{
		concerns: func(event projections.Applied) (kinds.Ref, bool) {
			if event.Ref.Kind != kind || event.Deleted {
				return event.Ref, false
			}
			now, _ := kind.Status(event.Object)
			return event.Ref, slices.Contains(states, now)
		},
		atStart: func(s views.State) (refs []kinds.Ref) {
			for _, state := range states {
				refs = append(refs, s.Listed(kind, views.InState(state))...)
			}
			return refs
		},
	}
}

// driver calls a step for each object in a scope, never twice at once.
type driver struct {
	Env
	clock  *clock.Clock
	step   step
	slots  chan struct{}
	active sync.WaitGroup

	mu    sync.Mutex
	wakes map[kinds.Ref]chan struct{} // nil once stopped
}

// drive runs until ctx ends.
func (e Env) drive(ctx context.Context, scope scope, step step) error {
	d := &driver{Env: e, clock: e.Store.Clock(), step: step, slots: make(chan struct{}, maxSteps), wakes: map[kinds.Ref]chan struct{}{}}
	ctx, cancel := context.WithCancel(ctx)
	defer d.stop(cancel)
	defer e.Store.Listen(func(event projections.Applied) {
		if ref, concerned := scope.concerns(event); concerned {
			d.wake(ctx, ref)
		}
	})()
	err := e.Store.Read(func(s views.State) {
		for _, ref := range scope.atStart(s) {
			d.wake(ctx, ref)
		}
	})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func (d *driver) stop(cancel context.CancelFunc) {
	cancel()
	d.mu.Lock()
	d.wakes = nil
	d.mu.Unlock()
	d.active.Wait()
}

func (d *driver) wake(ctx context.Context, ref kinds.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if wake, tended := d.wakes[ref]; tended {
		signal(wake)
	} else if d.wakes != nil {
		wake = make(chan struct{}, 1)
		d.wakes[ref] = wake
		d.active.Go(func() { d.tend(ctx, ref, wake) })
	}
}

func (d *driver) tend(ctx context.Context, ref kinds.Ref, wake chan struct{}) {
	for delay := firstDelay; ctx.Err() == nil; {
		d.slots <- struct{}{}
		again, err := d.step(ctx, ref)
		<-d.slots
		if err == nil {
			delay = firstDelay
		} else if ctx.Err() == nil {
			d.Logger.Warn("a controller's step failed", zap.Stringer("object", ref), zap.Duration("retry", delay), zap.Error(err))
			again, delay = d.clock.Now().Add(delay), min(2*delay, lastDelay)
		}
		if again.IsZero() && d.retire(ref, wake) {
			return
		}
		d.clock.Wait(ctx, again, wake)
	}
}

// retire reports whether no change came during the step.
func (d *driver) retire(ref kinds.Ref, wake chan struct{}) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(wake) > 0 {
		return false
	}
	delete(d.wakes, ref)
	return true
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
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
			next, delay = e.Store.Now().Add(delay), min(2*delay, lastDelay)
		}
		time.Sleep(spacing)
		e.Store.Clock().Wait(ctx, next, wake)
	}
	return nil
}
