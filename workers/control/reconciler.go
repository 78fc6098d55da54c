package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/sys/clock"
)

// step brings one object closer to what it should be. It returns the log time at which it should be
// called again, or the zero time to wait until the object changes.
type step func(context.Context, kinds.Ref) (time.Time, error)

// scope selects the objects that a controller reconciles.
type scope struct {
	// objectFor returns the object that an event gives work to, if any.
	objectFor func(projections.Applied) (kinds.Ref, bool)
	// atStart returns the objects that may have work left from an earlier term.
	atStart func(views.State) []kinds.Ref
}

// inState selects the objects of a kind that are in one of some states.
func inState(kind kinds.Kind, states ...string) scope {
	return scope{
		objectFor: func(event projections.Applied) (kinds.Ref, bool) {
			if event.Ref.Kind != kind || event.Deleted {
				return event.Ref, false
			}
			now, _ := kind.Status(event.Object)
			return event.Ref, slices.Contains(states, now)
		},
		atStart: func(s views.State) (refs []kinds.Ref) {
			for _, state := range states {
				refs = append(refs, s.Indexed(kind, views.InState(state))...)
			}
			return refs
		},
	}
}

// reconciler calls a step for each object in a scope, never twice at once for the same object.
type reconciler struct {
	logger *zap.Logger
	clock  *clock.Clock
	step   step
	// slots bounds the steps that run at once.
	slots  chan struct{}
	active sync.WaitGroup

	mu sync.Mutex
	// wakes has a channel for each object that has a goroutine. It is nil once the reconciler has stopped.
	wakes map[kinds.Ref]chan struct{}
}

// reconcileEach calls step for each object in the scope: at the start, after each change, and when
// the step asks for it, until ctx ends. An object with no work left takes no memory.
func (e Env) reconcileEach(ctx context.Context, scope scope, step step) error {
	r := &reconciler{
		logger: e.Logger, clock: e.Store.Clock(), step: step,
		slots: make(chan struct{}, maxSteps), wakes: map[kinds.Ref]chan struct{}{},
	}
	ctx, cancel := context.WithCancel(ctx)
	defer r.stop(cancel)
	defer e.Store.Listen(func(event projections.Applied) {
		if ref, hasWork := scope.objectFor(event); hasWork {
			r.wake(ctx, ref)
		}
	})()
	err := e.Store.Read(func(s views.State) {
		for _, ref := range scope.atStart(s) {
			r.wake(ctx, ref)
		}
	})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func (r *reconciler) stop(cancel context.CancelFunc) {
	cancel()
	r.mu.Lock()
	r.wakes = nil
	r.mu.Unlock()
	r.active.Wait()
}

func (r *reconciler) wake(ctx context.Context, ref kinds.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wake, running := r.wakes[ref]; running {
		signal(wake)
	} else if r.wakes != nil {
		wake = make(chan struct{}, 1)
		r.wakes[ref] = wake
		r.active.Go(func() { r.work(ctx, ref, wake) })
	}
}

// work is the goroutine of one object.
func (r *reconciler) work(ctx context.Context, ref kinds.Ref, wake chan struct{}) {
	for failures := 0; ctx.Err() == nil; {
		r.slots <- struct{}{}
		again, err := r.step(ctx, ref)
		<-r.slots
		if err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			delay := afterError.Delay(failures)
			failures++
			r.logger.Warn("a controller's step failed", zap.Stringer("object", ref), zap.Duration("retry", delay), zap.Error(err))
			again = r.clock.Now().Add(delay)
		}
		if again.IsZero() && r.finish(ref, wake) {
			return
		}
		r.clock.Wait(ctx, again, wake)
	}
}

// finish forgets an object and reports true, unless the object changed during its last step.
func (r *reconciler) finish(ref kinds.Ref, wake chan struct{}) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(wake) > 0 {
		return false
	}
	delete(r.wakes, ref)
	return true
}
