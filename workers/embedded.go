package workers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/fleet/desk"
	"github.com/roost/roost/workers/gateway/self"
	"github.com/roost/roost/workers/protocol/report"
)

// EmbeddedName is the name of the worker inside the server.
const EmbeddedName = "local"

// ownServer is the server as the embedded worker sees it.
type ownServer struct {
	report.Sender
	desk.Counter
	door *self.Door
}

func (s *Set) startEmbedded(ctx context.Context) error {
	config, sender := s.config, s.config.Writer.AsWorker(EmbeddedName)
	hosting, err := config.Host.hostConfig(EmbeddedName, config.WorkerDir, config.Logger.Named("worker"), config.Metrics)
	if err != nil {
		return err
	}
	hosting.Server = ownServer{sender, s.desk.For(EmbeddedName), s.door}
	s.agent = agent.NewAgent(hosting)
	s.unlisten = config.Store.Listen(s.tellEmbedded)
	var (
		known    *v1.Worker
		standing agent.Standing
	)
	err = config.Store.Read(func(state views.State) {
		known, standing.Actors, standing.Executables = state.Worker(EmbeddedName), state.ActorsOn(EmbeddedName), state.ExecutablesKeptBy(EmbeddedName)
	})
	if err != nil || known == nil && config.Host.Slots == 0 {
		return err
	}
	registration := config.Host.registration(EmbeddedName, "", s.agent, config.Logger)
	if config.Host.Slots == 0 {
		registration.Spec.MaxExecutables = 0
	}
	if err := sender.Send(ctx, "", kinds.Worker, subjects.Register, registration); err != nil {
		return err
	}
	if err := s.agent.Sync(standing); err != nil {
		return err
	}
	s.agent.AwaitTakeOver()
	return nil
}

func (s *Set) tellEmbedded(event projections.Applied) {
	switch object := event.Object.(type) {
	case *v1.Actor:
		s.agent.Assign(object, event.Traceparent)
	case *v1.Tenant:
		if event.Deleted {
			s.agent.TenantDeleted()
		}
	case *v1.Snapshot:
		if event.Type == "SnapshotExpired" {
			s.agent.SnapshotExpired(object.GetSpec())
		}
	case *v1.Executable:
		if event.Deleted {
			object = &v1.Executable{Metadata: object.GetMetadata()}
		}
		s.agent.AssignRun(object)
	}
}

// suspendAll looks again until no actor is left, since a wake may have been on its way.
func (s *Set) suspendAll(ctx context.Context) error {
	const atOnce = 256
	for {
		position := s.config.Store.Head().Position
		var actors []*v1.Actor
		if err := s.config.Store.Read(func(state views.State) { actors = state.ActorsOn(EmbeddedName) }); err != nil {
			return err
		}
		actors = slices.DeleteFunc(actors, func(actor *v1.Actor) bool { return actor.GetStatus().GetWorker() != EmbeddedName })
		if len(actors) == 0 {
			return nil
		}
		var sends errgroup.Group
		sends.SetLimit(atOnce)
		for _, actor := range actors {
			sends.Go(func() error {
				// A refusal or a failure shows in the actor's state, which is read again.
				ref := kinds.RefOf(actor)
				_ = s.config.Writer.As("system").Send(ctx, ref.Tenant, kinds.Actor, subjects.Suspend,
					&v1.SuspendActorRequest{Name: ref.Name, Wait: durationpb.New(time.Second), KeepHolds: true})
				return nil
			})
		}
		_ = sends.Wait()
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s not suspended in time; the data stays on the worker", kinds.Actor.Counted(len(actors)))
		case <-s.config.Store.Passed(position):
		}
	}
}
