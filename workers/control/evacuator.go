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

// RunEvacuator suspends the actors of workers that drain, ends what those that are down
// were doing, and has those that are back save what is overdue, until ctx ends.
func (e Env) RunEvacuator(ctx context.Context) error {
	var troubled atomic.Bool
	return e.repeat(ctx, func(event projections.Applied) bool {
		switch object := event.Object.(type) {
		case *v1.Actor:
			return troubled.Load() && event.Type != "ActorCreated"
		case *v1.Executable:
			return object.GetStatus().GetDeleting()
		default:
			return event.Ref.Kind == kinds.Worker
		}
	}, func(ctx context.Context) (time.Time, error) {
		troubled.Store(true) // until the read says otherwise, so that no event falls between
		var found evacuation
		if err := e.Store.Read(found.survey); err != nil {
			return time.Time{}, err
		}
		troubled.Store(found.draining)
		return time.Time{}, e.evacuate(ctx, found)
	})
}

// evacuation is what has to be done now.
type evacuation struct {
	objects  []kinds.Ref
	drained  []string
	draining bool
}

func (v *evacuation) survey(s views.State) {
	for _, worker := range s.Workers() {
		name, state := worker.GetMetadata().GetName(), worker.GetStatus().GetState()
		if state == v1.Worker_ACTIVE || state == v1.Worker_DRAINED {
			v.objects = append(v.objects, s.ActorsToSaveOn(name)...)
			continue
		}
		busy := false
		for _, actor := range s.ActorsOn(name) {
			status := actor.GetStatus()
			due := (status.GetWorker() == name || status.SalvageWorker() == name) && !state.Up() || status.Host() == name && state.Up() && status.CanBeDrained()
			if busy = busy || due || status.GetWorker() == name; due {
				v.objects = append(v.objects, kinds.RefOf(actor))
			}
		}
		if state.Up() {
			if v.draining = true; !busy {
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
