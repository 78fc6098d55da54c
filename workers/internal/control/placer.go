package control

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/selector"
	"github.com/roost/roost/proto/subjects"
)

// placer gives freed slots to the actors that wait for one, oldest first. The
// writer decides each placement; the placer only knows when to ask.
type placer struct {
	Env
	wake chan struct{}

	mu      sync.Mutex
	waiting map[kinds.Ref]waitingActor
}

type waitingActor struct {
	ref             kinds.Ref
	since, deadline time.Time
	// need is equal for actors that fit the same workers.
	need string
}

// RunPlacer places waiting actors, or ends their wait at its deadline, until ctx ends.
func (e Env) RunPlacer(ctx context.Context) error {
	p := &placer{Env: e, wake: make(chan struct{}, 1), waiting: map[kinds.Ref]waitingActor{}}
	defer e.Store.Listen(p.observe)()
	// Under the lock, so that what is read here never overwrites a newer change.
	p.mu.Lock()
	err := e.Store.Read(func(s views.State) {
		for _, actor := range s.WaitingActors() {
			p.note(kinds.RefOf(actor), actor)
		}
	})
	p.mu.Unlock()
	for err == nil && ctx.Err() == nil {
		var due <-chan time.Time
		if next := p.pass(ctx); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-due:
		}
	}
	return err
}

func (p *placer) observe(event projections.Applied) {
	actor, isActor := event.Object.(*v1.Actor)
	if !isActor && event.Ref.Kind != kinds.Worker || event.Type == "ActorCreated" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if isActor {
		p.note(event.Ref, actor)
	}
	if len(p.waiting) > 0 && !actor.GetStatus().GetHoldsSlot() {
		signal(p.wake)
	}
}

// note needs p.mu.
func (p *placer) note(ref kinds.Ref, actor *v1.Actor) {
	status := actor.GetStatus()
	if !status.WaitsForSlot() {
		delete(p.waiting, ref)
		return
	}
	p.waiting[ref] = waitingActor{
		ref:      ref,
		since:    cmp.Or(p.waiting[ref].since, actor.GetMetadata().GetUpdateTime().AsTime()),
		deadline: status.GetSlotDeadline().AsTime(),
		need:     status.GetUnsavedOn() + " " + selector.Equal(actor.GetSpec().GetWorkerSelector().GetMatchLabels()).String(),
	}
}

// pass offers each waiting actor a slot, and returns when the next wait ends.
func (p *placer) pass(ctx context.Context) (next time.Time) {
	p.mu.Lock()
	queue := slices.Collect(maps.Values(p.waiting))
	p.mu.Unlock()
	slices.SortFunc(queue, func(a, b waitingActor) int { return a.since.Compare(b.since) })

	unmet := map[string]bool{}
	for _, actor := range queue {
		if !unmet[actor.need] || !time.Now().Before(actor.deadline) {
			err := p.Sender.Send(ctx, actor.ref.Tenant, kinds.Actor, subjects.Place, &v1.PlaceActorRequest{Name: actor.ref.Name})
			switch code := apierr.Code(err); {
			case err == nil || code == v1.Error_NOT_FOUND || ctx.Err() != nil:
				continue
			case code != v1.Error_RESOURCE_EXHAUSTED:
				p.Logger.Warn("an actor could not be placed", zap.Stringer("object", actor.ref), zap.Error(err))
			}
			unmet[actor.need] = true
		}
		// An overloaded writer refuses as a full pool does, and no change follows that. So ask again soon.
		again := time.Now().Add(min(max(time.Until(actor.deadline), time.Millisecond*10), time.Second))
		if next.IsZero() || again.Before(next) {
			next = again
		}
	}
	return next
}
