// Package workers is all that acts on the world: the controllers, the workers and the
// router. They read the views and change state only by commands.
//
// It is not public API.
package workers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/control"
	"github.com/roost/roost/workers/fleet/desk"
	"github.com/roost/roost/workers/fleet/directory"
	"github.com/roost/roost/workers/gateway/self"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/link"
	"github.com/roost/roost/workers/router"
	"github.com/roost/roost/workers/snapshots"
)

// Settings are the workers' part of the server's flags.
type Settings struct {
	// Host is for the embedded worker.
	Host    HostSettings
	Router  router.Settings
	Tenants TenantSettings
	// Lease holds for all other workers.
	Lease time.Duration
	// SweepInterval is how often the snapshot store is searched for what the log does not name.
	SweepInterval time.Duration
	// MaxCopyBytes bounds one copy into or out of an actor.
	MaxCopyBytes int64
	// KeepBundles is how long an upload is kept that no template names.
	KeepBundles time.Duration
	// UsageInterval is how often tenants' usage is logged.
	UsageInterval time.Duration
	// IdentityIssuer is the claim iss of actors' tokens.
	IdentityIssuer string
	// TenantRegistries are those that a tenant without trust may pull from, though they are not public.
	TenantRegistries Registries
}

// Config is what the workers work with.
type Config struct {
	Settings
	// WorkerDir is absolute.
	WorkerDir string
	Blobs     blob.Store
	Store     *projections.Store
	Writer    *commands.Writer
	Keys      *Keys
	// CatchUp returns once the views hold all that any server had logged when it was called.
	CatchUp func(context.Context) error
	// Cluster is nil for a server without peers.
	Cluster *Cluster
	// Fail is called if a controller cannot go on.
	Fail    func(error)
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Set is the running workers of one server.
type Set struct {
	config Config
	desk   *desk.Desk
	// A server has either an embedded agent or, in a cluster, a directory.
	agent     *agent.Agent
	directory *directory.Directory
	router    *router.Router
	door      *self.Door
	// term is nil while another server is the writer.
	term       atomic.Pointer[Term]
	background errgroup.Group
	// waking ends all that starts programs, with stopWaking; running ends the rest too, with stopAll.
	waking, running     context.Context
	stopWaking, stopAll context.CancelFunc
	unlisten            func()
}

// Start runs what every server has, until Stop; Lead adds the controllers. Ctx bounds only the
// start. No caller's command may be let in before it returns.
func Start(ctx context.Context, config Config) (*Set, error) {
	store := snapshots.Store{Blobs: config.Blobs}
	s := &Set{config: config, desk: &desk.Desk{Store: config.Store, Snapshots: store, Keys: config.Keys.ring, CatchUp: config.CatchUp}}
	s.desk.Settings, s.desk.TenantRegistries = s.tenantEnvironment, config.TenantRegistries
	running, stopAll := context.WithCancel(context.WithoutCancel(ctx))
	waking, stopWaking := context.WithCancel(running)
	s.waking, s.running, s.stopWaking, s.stopAll = waking, running, stopWaking, stopAll
	s.router = router.New(waking, router.Config{
		Settings: config.Router, Store: config.Store, Sender: config.Writer.As("router"), Ingress: s.ingressOf,
		Logger: config.Logger.Named("router"), Metrics: config.Metrics,
	})
	s.door = s.newDoor()
	s.background.Go(s.orFail(control.Env{Store: config.Store}.LifecycleMetrics(running, config.Metrics)))
	if config.Cluster != nil {
		if err := s.joinCluster(); err != nil {
			return nil, errors.Join(err, s.close())
		}
	} else if err := s.startEmbedded(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded worker: %w", err), s.close())
	}
	return s, nil
}

// LinkRoot starts the paths of workers' requests.
const LinkRoot = link.Root

// Router is the handler for the router's listener.
func (s *Set) Router() http.Handler { return s.router }

// Mount adds the routes for workers, and those that a worker's ingress answers. A request's
// context has its caller.
func (s *Set) Mount(mux *http.ServeMux) {
	var links http.Handler = http.HandlerFunc(s.serveLink)
	if s.config.Cluster != nil {
		links = s.config.Cluster.AtWriter(links)
	}
	mux.Handle(link.Root, links)
	mux.HandleFunc(link.SelfPattern, s.serveSelf)
	s.mountInspector(mux)
	s.mountBundles(mux)
}

func (s *Set) serveLink(w http.ResponseWriter, r *http.Request) {
	if term := s.term.Load(); term != nil {
		term.links.ServeHTTP(w, r)
		return
	}
	respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the server is not the writer just now")).ToHTTP(w)
}

// Stop suspends the embedded worker's actors and then stops its executables, which
// actors may need to the last, for as long as ctx allows. An actor that is not saved
// by then keeps its data directory. Other workers go on for as long as their leases.
func (s *Set) Stop(ctx context.Context) error {
	s.stopWaking()
	if s.agent == nil {
		return s.close()
	}
	err := s.suspendAll(ctx)
	if s.agent.StopRuns(ctx) != nil {
		err = errors.Join(err, errors.New("not all executables stopped in time"))
	}
	return errors.Join(err, s.close())
}

func (s *Set) close() error {
	s.stopAll()
	if s.agent != nil {
		s.unlisten()
		s.agent.Close()
	}
	if term := s.term.Load(); term != nil {
		term.End()
	}
	return s.background.Wait()
}

func (s *Set) orFail(run func() error) func() error {
	return func() error {
		if err := run(); err != nil {
			s.config.Fail(err)
		}
		return nil
	}
}

func (s *Set) ingressOf(worker string) ingress.Ingress {
	if s.directory != nil {
		return s.directory.Ingress(worker)
	}
	if worker == EmbeddedName {
		return s.agent
	}
	if term := s.term.Load(); term != nil {
		return term.fleet.Ingress(worker)
	}
	return nil
}
