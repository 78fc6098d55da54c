// Package workers puts together all that acts on the world. Its parts read the views, and change state only by commands.
//
// On a server, Start runs the router, the gateway and, on a single server, the embedded worker. Lead adds the
// controllers and the fleet, for as long as the server is the writer. On any other worker, RunRemote runs an agent and its link.
//
//	on a server   control, fleet, gateway, router, keys, provision
//	on a worker   agent, link, runtime, doctor
//	on both       protocol, snapshots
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

	"github.com/nats-io/nats.go"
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
	"github.com/roost/roost/workers/control"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/gateway"
	"github.com/roost/roost/workers/gateway/identity"
	"github.com/roost/roost/workers/gateway/self"
	"github.com/roost/roost/workers/keys"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/router"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/snapshots"
)

// Settings are the workers' part of the server's flags.
type Settings struct {
	// Host is for the embedded worker.
	Host    HostSettings
	Router  router.Settings
	Tenants TenantSettings
	// Lease is how long any other worker may run actors without an answer from the server.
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

// Registries are each HOST or HOST:PORT.
type Registries []string

// Check returns an error for each entry that is neither.
func (r Registries) Check() (err error) {
	for _, entry := range r {
		err = errors.Join(err, image.CheckRegistry(entry))
	}
	return err
}

// Cluster is what the workers of a server in a cluster need. Such a server embeds no worker:
// its own joins the writer as any other does.
type Cluster struct {
	// Conn is in an account that only servers reach.
	Conn *nats.Conn
	// AtWriter passes requests on to the writer's server, unless that is this one.
	AtWriter func(here http.Handler) http.Handler
}

// Config is what the workers work with.
type Config struct {
	Settings
	// WorkerDir is absolute.
	WorkerDir string
	Blobs     blob.Store
	Store     *projections.Store
	Writer    *commands.Writer
	Keys      *keys.Ring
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
	config    Config
	service   *fleet.Service
	directory *fleet.Directory
	// embedded is nil for a server of a cluster.
	embedded *embeddedWorker
	router   *router.Router
	self     *self.API
	gateway  *gateway.Gateway
	// term is nil while another server is the writer.
	term       atomic.Pointer[Term]
	background errgroup.Group
	// A shutdown has two steps. First waking ends, and with it all that starts programs. Then, once
	// the actors are saved, running ends, and with it the rest.
	waking, running     context.Context
	stopWaking, stopAll context.CancelFunc
}

// Start runs what every server has, until Stop; Lead adds the controllers. Ctx bounds only the
// start. No caller's command may be let in before it returns.
func Start(ctx context.Context, config Config) (_ *Set, err error) {
	s := &Set{config: config}
	s.running, s.stopAll = context.WithCancel(context.WithoutCancel(ctx))
	s.waking, s.stopWaking = context.WithCancel(s.running)
	s.service = &fleet.Service{
		Store: config.Store, Snapshots: snapshots.Store{Blobs: config.Blobs}, Keys: config.Keys, CatchUp: config.CatchUp,
		Settings: s.tenantEnvironment, TenantRegistries: config.TenantRegistries,
	}
	var peers *nats.Conn
	if config.Cluster != nil {
		peers = config.Cluster.Conn
	}
	s.directory, err = fleet.OpenDirectory(s.running, config.Store, peers)
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.router = router.New(s.waking, router.Config{
		Settings: config.Router, Store: config.Store, Sender: config.Writer.As("router"), Ingress: s.directory.Ingress,
		Logger: config.Logger.Named("router"), Metrics: config.Metrics,
	})
	s.self = &self.API{
		Store: config.Store, Writer: config.Writer, Router: s.router, Domain: config.Router.Domain,
		Issuer: &identity.Issuer{Name: config.IdentityIssuer, Ring: config.Keys},
	}
	s.gateway = gateway.New(gateway.Config{
		Waking: s.waking, Running: s.running, Store: config.Store, Writer: config.Writer, Logger: config.Logger,
		Service: s.service, Router: s.router, Ingress: s.directory.Ingress, Self: s.self,
		MaxCopyBytes: config.MaxCopyBytes, KeepBundles: config.KeepBundles,
		WakeTimeout: config.Router.WakeTimeout, TransferTimeout: config.Host.Timeouts.Snapshot,
	})
	s.background.Go(s.orFail(control.Env{Store: config.Store}.LifecycleMetrics(s.running, config.Metrics)))
	if config.Cluster != nil {
		return s, nil
	}
	if err := s.startEmbedded(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded worker: %w", err), s.close())
	}
	return s, nil
}

// Router is the handler for the router's listener.
func (s *Set) Router() http.Handler { return s.router }

// Mount adds the routes for workers, and those that a worker's ingress answers. A request's
// context has its caller.
func (s *Set) Mount(mux *http.ServeMux) {
	var links http.Handler = http.HandlerFunc(s.serveLink)
	if s.config.Cluster != nil {
		links = s.config.Cluster.AtWriter(links)
	}
	mux.Handle(protocol.Root, links)
	s.gateway.Mount(mux)
}

// WithPublicKeys answers the requests for the keys of identity tokens, which need no token, and passes on the rest.
func (s *Set) WithPublicKeys(rest http.Handler) http.Handler {
	return s.self.Issuer.WithPublicKeys(rest)
}

// serveLink hands a worker's request to the fleet of the current term.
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
	var err error
	if s.embedded != nil {
		err = s.embedded.shutDown(ctx)
	}
	return errors.Join(err, s.close())
}

func (s *Set) close() error {
	s.stopAll()
	if s.embedded != nil {
		s.embedded.close()
	}
	if term := s.term.Load(); term != nil {
		term.End()
	}
	return s.background.Wait()
}

// orFail makes an error of run stop the server.
func (s *Set) orFail(run func() error) func() error {
	return func() error {
		if err := run(); err != nil {
			s.config.Fail(err)
		}
		return nil
	}
}
