// Package workers is all that acts on the world: the controllers, the embedded
// worker and the router. They read the views and change state only by commands.
package workers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/internal/control"
	"github.com/roost/roost/workers/internal/host"
	"github.com/roost/roost/workers/internal/launch"
	"github.com/roost/roost/workers/internal/provision"
	"github.com/roost/roost/workers/internal/router"
	"github.com/roost/roost/workers/internal/snapshots"
)

// EmbeddedName is the name of the worker inside the server.
const EmbeddedName = "local"

// Provisioners returns the names that a tenant's spec may use, the default first.
func Provisioners() []string { return []string{provision.LocalName} }

// Settings are the workers' part of the server's flags.
type Settings struct {
	// Slots of 0 means that the server runs no programs.
	Slots          uint32
	MaxExecutables uint32
	Labels         map[string]string
	Timeouts       host.Timeouts
	Launch         launch.Settings
	Router         router.Settings
}

// Config is what the workers work with.
type Config struct {
	Settings
	// WorkerDir and SnapshotDir are absolute.
	WorkerDir, SnapshotDir string
	Store                  *projections.Store
	Writer                 *commands.Writer
	ValidToken             func(token string) bool
	// Fail is called if a controller cannot go on.
	Fail    func(error)
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Set is the running workers of one server.
type Set struct {
	config      Config
	agent       *host.Agent
	router      *router.Router
	controllers errgroup.Group
	// waking ends all that starts programs, with stopWaking; stopAll ends the rest too.
	waking              context.Context
	stopWaking, stopAll context.CancelFunc
	unlisten            func()
}

// Start takes up whatever the last run left unfinished. Ctx bounds only that;
// the workers run until Stop. No caller's command may be let in before it returns.
func Start(ctx context.Context, config Config) (*Set, error) {
	store := snapshots.Dir(config.SnapshotDir)
	s := &Set{config: config}
	s.agent = host.NewAgent(host.Config{
		Name: EmbeddedName, Dir: config.WorkerDir, Snapshots: store,
		Sender: s.workerSender(), Brief: s.brief, Executable: s.executable,
		Timeouts: config.Timeouts, Launch: config.Launch, Logger: config.Logger.Named("worker"),
	})
	s.unlisten = config.Store.Listen(func(event projections.Applied) {
		switch object := event.Object.(type) {
		case *v1.Actor:
			s.agent.Assign(object)
		case *v1.Executable:
			s.agent.AssignRun(object, event.Deleted)
		}
	})
	if err := s.join(ctx); err != nil {
		s.unlisten()
		s.agent.Close()
		return nil, fmt.Errorf("start the embedded worker: %w", err)
	}

	var running, waking context.Context
	running, s.stopAll = context.WithCancel(context.WithoutCancel(ctx))
	waking, s.stopWaking = context.WithCancel(running)
	s.waking = waking
	env := control.Env{Store: config.Store, Sender: config.Writer.As("system"), Logger: config.Logger.Named("control")}
	s.control(func() error { return env.RunPlacer(waking) })
	s.control(func() error { return env.RunExecutablePlacer(waking) })
	s.control(func() error { return env.RunExecutableTimers(waking) })
	s.control(func() error { return env.RunReplicaSets(waking) })
	s.control(func() error { return env.RunCollector(running, store) })
	s.control(func() error {
		return env.RunOperations(running, map[string]provision.Provisioner{provision.LocalName: provision.Local{Snapshots: store}})
	})
	s.router = router.New(waking, router.Config{
		Settings: config.Router, Store: config.Store, Sender: config.Writer.As("router"), Ingress: s.agent,
		ValidToken: config.ValidToken, Logger: config.Logger.Named("router"), Metrics: config.Metrics,
	})
	return s, nil
}

// Router is the handler for the router's listener.
func (s *Set) Router() http.Handler { return s.router }

// Stop suspends every awake actor and then stops every executable, which actors may
// need to the last, for as long as ctx allows. Then it ends the workers. An actor that is not saved by then keeps its data directory.
func (s *Set) Stop(ctx context.Context) error {
	s.stopWaking()
	err := s.suspendAll(ctx)
	if s.agent.StopRuns(ctx) != nil {
		err = errors.Join(err, errors.New("not all executables stopped in time"))
	}
	s.stopAll()
	s.unlisten()
	s.agent.Close()
	return errors.Join(err, s.controllers.Wait())
}

func (s *Set) control(run func() error) {
	s.controllers.Go(func() error {
		if err := run(); err != nil {
			s.config.Fail(err)
		}
		return nil
	})
}

func (s *Set) workerSender() commands.Sender { return s.config.Writer.As("worker:" + EmbeddedName) }

func (s *Set) join(ctx context.Context) error {
	var (
		known  *v1.Worker
		actors []*v1.Actor
		runs   []*v1.Executable
	)
	err := s.config.Store.Read(func(state views.State) {
		known, actors, runs = state.Worker(EmbeddedName), state.ActorsOn(EmbeddedName), state.ExecutablesOn(EmbeddedName)
	})
	if err != nil || known == nil && s.config.Slots == 0 {
		return err
	}
	spec := &v1.WorkerSpec{Slots: s.config.Slots}
	if spec.GetSlots() > 0 {
		spec.MaxExecutables = host.AffordableRuns(s.config.MaxExecutables, s.config.Logger)
	}
	err = s.workerSender().Send(ctx, "", kinds.Worker, subjects.Register, &v1.RegisterWorkerRequest{
		Metadata: &v1.Metadata{Name: EmbeddedName, Labels: s.config.Labels},
		Spec:     spec,
	})
	if err != nil {
		return err
	}
	return s.agent.Recover(ctx, actors, runs)
}

func (s *Set) brief(actor *v1.Actor) (host.Brief, error) {
	var brief host.Brief
	tenant, latest := actor.GetMetadata().GetTenant(), actor.GetStatus().GetLatestSnapshot()
	err := s.config.Store.Read(func(state views.State) {
		brief.Template = state.Template(tenant, actor.GetSpec().GetTemplate())
		brief.Area = state.Tenant(tenant).GetMetadata().GetUid()
		if latest != "" {
			brief.Latest = state.Snapshot(tenant, latest)
		}
	})
	if err == nil && latest != "" && brief.Latest == nil {
		err = apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", latest)
	}
	return brief, err
}

func (s *Set) executable(ref kinds.Ref) (run *v1.Executable, err error) {
	err = s.config.Store.Read(func(state views.State) { run = state.Executable(ref.Tenant, ref.Name) })
	return run, err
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
		actors = slices.DeleteFunc(actors, func(actor *v1.Actor) bool { return actor.GetStatus().GetWorker() == "" })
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
					&v1.SuspendActorRequest{Name: ref.Name, Wait: durationpb.New(time.Second)})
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
