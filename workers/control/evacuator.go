package control

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/report"
)

// RunEvacuator runs until ctx ends. It suspends the actors of draining workers, ends the work of
// workers that are down, and has workers that are back save the actors whose saves are overdue.
func (e Env) RunEvacuator(ctx context.Context) error {
	// Actors' events matter only while a worker drains.
	var draining atomic.Bool
	return runPasses(ctx, e.Store, e.Logger, func(event projections.Applied) bool {
		switch object := event.Object.(type) {
		case *v1.Actor:
			return draining.Load() && event.Type != "ActorCreated"
		case *v1.Executable:
			return object.GetStatus().GetDeleting()
		default:
			return event.Ref.Kind == kinds.Worker
		}
	}, func(ctx context.Context) (time.Time, error) {
		draining.Store(true) // during the read, so that no event is missed
		var found evacuation
		if err := e.Store.Read(found.scan); err != nil {
			return time.Time{}, err
		}
		draining.Store(found.draining)
		return time.Time{}, e.evacuate(ctx, found)
	})
}

// evacuation is the work of one pass.
type evacuation struct {
	// objects are the actors and executables to evacuate.
	objects []kinds.Ref
	// drained are the draining workers that have no actors left.
	drained  []string
	draining bool
}

func (v *evacuation) scan(s views.State) {
	for _, worker := range s.Workers() {
		name, state := worker.GetMetadata().GetName(), worker.GetStatus().GetState()
		if state == v1.Worker_ACTIVE || state == v1.Worker_DRAINED {
			v.objects = append(v.objects, s.ActorsToSaveOn(name)...)
			continue
		}
		busy := false
		for _, actor := range s.ActorsOn(name) {
			status := actor.GetStatus()
			lost := !state.Up() && (status.GetWorker() == name || status.SalvageWorker() == name)
			drainable := state.Up() && status.Host() == name && status.CanBeDrained()
			busy = busy || lost || drainable || status.GetWorker() == name
			if lost || drainable {
				v.objects = append(v.objects, kinds.RefOf(actor))
			}
		}
		if state.Up() {
			v.draining = true
			if !busy {
				v.drained = append(v.drained, name)
			}
			continue
		}
		for _, run := range s.ExecutablesOn(name) {
			v.objects = append(v.objects, kinds.RefOf(run))
		}
	}
}

func (e Env) evacuate(ctx context.Context, found evacuation) error {
	var sends errgroup.Group
	sends.SetLimit(maxSteps)
	for _, ref := range found.objects {
		var request proto.Message = &v1.EvacuateActorRequest{Name: ref.Name}
		if ref.Kind == kinds.Executable {
			request = &v1.EvacuateExecutableRequest{Name: ref.Name}
		}
		sends.Go(func() error { return unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Evacuate, request)) })
	}
	for _, name := range found.drained {
		sends.Go(func() error {
			return report.Deliver(ctx, e.Sender, kinds.Worker.Ref("", name), &v1.ReportWorkerRequest{Name: name, State: v1.Worker_DRAINED})
		})
	}
	return sends.Wait()
}
