package control

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/roost/roost/commands/decide/rollout"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
)

// rolloutPoll is how often a running batch is checked, since no event tells that its time has passed.
const rolloutPoll = 200 * time.Millisecond

// RunRollouts asks for each step of the running roll-outs when it is due, until ctx ends.
func (e Env) RunRollouts(ctx context.Context) error {
	var busy atomic.Bool
	return runPasses(ctx, e.Store, e.Logger, func(event projections.Applied) bool {
		switch object := event.Object.(type) {
		case *v1.Operation:
			return object.GetSpec().GetRollout() != nil
		case *v1.Actor:
			return busy.Load() && object.GetStatus().GetUpgrade() != nil
		default:
			return false
		}
	}, func(ctx context.Context) (time.Time, error) {
		var running, due []*v1.Operation
		err := e.Store.Read(func(s views.State) {
			running = s.Rollouts()
			for _, operation := range running {
				if len(operation.GetStatus().GetRollout().GetBatch()) == 0 || rollout.Due(s, operation, e.Store.Now()) {
					due = append(due, operation)
				}
			}
		})
		busy.Store(len(running) > 0)
		if len(running) == 0 {
			return time.Time{}, err
		}
		for _, operation := range due {
			err = errors.Join(err, e.advanceRollout(ctx, operation))
		}
		return e.Store.Now().Add(rolloutPoll), err
	})
}

func (e Env) advanceRollout(ctx context.Context, operation *v1.Operation) (err error) {
	spec, status := operation.GetSpec().GetRollout(), operation.GetStatus().GetRollout()
	request := &v1.ReconcileRolloutRequest{
		Name: operation.GetMetadata().GetName(), Version: operation.GetMetadata().GetVersion(), Cursor: status.GetCursor(),
	}
	labels, _ := selector.Parse(spec.GetLabelSelector()) // it was checked at the start
	// scan moves a cursor over the actors, for as long as take wants more of those that are to be upgraded.
	scan := func(cursor *string, take func(name string) bool) (bool, error) {
		return e.Store.After(kinds.Actor.Ref(operation.GetSpec().GetTenant(), *cursor), func(object kinds.Object) bool {
			actor, _ := object.(*v1.Actor)
			*cursor = actor.GetMetadata().GetName()
			return !rollout.Wants(operation, labels, actor) || take(*cursor)
		})
	}
	// The first step counts all the actors to upgrade.
	for cursor, counted := "", status != nil; !counted && err == nil; {
		counted, err = scan(&cursor, func(string) bool { request.Total++; return true })
	}
	if err == nil && len(status.GetBatch()) == 0 {
		request.Last, err = scan(&request.Cursor, func(name string) bool {
			request.Actors = append(request.Actors, name)
			return len(request.GetActors()) < int(spec.GetBatchSize())
		})
	}
	if err != nil {
		return err
	}
	return e.Sender.Send(ctx, "", kinds.Operation, subjects.Reconcile, request)
}
