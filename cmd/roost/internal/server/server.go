// Package server is the flags and the wiring of `roost serve` and `roost worker run`. It starts their parts in order,
// and stops them in the reverse order.
//
// Begin with server.run. A single server and a server in a cluster take the same steps, and differ in the elector
// that their shard gets: see standAlone, and joinCluster in cluster.go. What only the leader runs is in leader.go.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/discovery"
	"github.com/roost/roost/cmd/roost/internal/space"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/command"
	"github.com/roost/roost/commands/api/query"
	"github.com/roost/roost/commands/decide/application"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/commands/shard"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/relay"
	"github.com/roost/roost/proto/sys/clock"
	"github.com/roost/roost/workers"
	"github.com/roost/roost/workers/keys"
)

type server struct {
	settings Settings
	logger   *zap.Logger
	metrics  *prometheus.Registry
	undo     teardown
	// fail stops the server, which then exits with the error.
	fail func(error)

	// The steps of the start set these, in this order.

	// cluster is nil for a server without peers.
	cluster *clustered
	admin   credential
	// tls is nil for none.
	tls         *tls.Config
	api, router *listener
	disk        *space.Gauge
	clock       *clock.Clock
	storage     storage
	store       *projections.Store
	changes     *relay.Relay
	keys        *keys.Ring
	writer      *commands.Writer
	members     shard.Membership
	// workersCluster is nil for a server without peers.
	workersCluster *workers.Cluster
	shard          *shard.Shard
	gate           *access.Authenticator
	workers        *workers.Set

	// binding guards storeBound.
	binding    sync.Mutex
	storeBound bool
	// peerDiskLow has the error for new work while another server's disk is low.
	peerDiskLow atomic.Pointer[error]
}

// Run serves until ctx ends or a part fails, and returns after the shutdown. If that
// has stalled, parts still run, and the caller must end the process.
func Run(ctx context.Context, settings Settings, logger *zap.Logger) error {
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &server{settings: settings, logger: logger, metrics: newMetrics(), fail: fail}
	return unlessStalled(serving, settings.ShutdownTimeout+shutdownMargin, func() error { return s.run(ctx, serving) })
}

// run starts the server, waits, and stops it. Caller ends when the server is asked to stop, and serving also when a part fails.
func (s *server) run(caller, serving context.Context) (err error) {
	defer s.undo.run(&err)
	limitGarbage(serving)
	for _, step := range []func(context.Context) error{
		s.lockAndListen, s.watchDisk, s.startClock, s.openViews, s.startShard, s.startWorkers, s.awaitReady, s.openBoskos, s.openAPI,
	} {
		if err = step(serving); err != nil {
			break
		}
	}
	if err == nil {
		<-serving.Done()
		s.logger.Info("shutting down")
	}
	if caller.Err() != nil {
		return nil // asked to stop, perhaps while still starting
	}
	if cause := context.Cause(serving); cause != nil {
		return cause
	}
	return err
}

// background runs a part until the teardown reaches it. An error of the part stops the server.
func (s *server) background(ctx context.Context, run func(context.Context) error) {
	s.backgroundUntil(ctx, &s.undo, run)
}

func (s *server) backgroundUntil(ctx context.Context, undo *teardown, run func(context.Context) error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			s.logAndFail(err)
		}
	}()
	undo.addFunc(func() {
		stop()
		<-done
	})
}

func (s *server) logAndFail(err error) {
	s.logger.Error("the server cannot go on", zap.Error(err))
	s.fail(err)
}

// lockAndListen takes the data directory and the ports, before any slow work.
func (s *server) lockAndListen(ctx context.Context) error {
	dir := s.settings.DataDir
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	s.undo.add(unlock)
	if err := dir.RemoveEndpoints(); err != nil {
		return err
	}
	if err := s.checkMembership(ctx); err != nil {
		return err
	}
	if s.admin, err = adminCredential(s.settings); err != nil {
		return err
	}
	if s.tls, err = s.settings.TLS.config(s.logger); err != nil {
		return err
	}
	starting := http.HandlerFunc(notReady)
	if s.api, err = s.listen(ctx, "--http-addr", s.settings.HTTPAddr, probes(func() bool { return false }, starting)); err != nil {
		return err
	}
	s.router, err = s.listen(ctx, "--router-addr", s.settings.RouterAddr, starting)
	return err
}

// openViews starts NATS, and opens the log, the views and the change stream. The views may still trail the log.
func (s *server) openViews(ctx context.Context) (err error) {
	settings := s.settings
	bus := broker.Config{
		Addr: settings.NATSAddr, TLS: s.tls, Cluster: s.cluster.routes(settings.Cluster),
		Tokens: map[string]broker.Account{s.admin.token: broker.AdminAccount},
	}
	if s.storage, err = openStorage(ctx, settings, bus, s.logger, &s.undo); err != nil {
		return err
	}
	s.storage.views.Clock = s.clock
	if s.store, err = projections.Open(ctx, s.storage.views); err != nil {
		return err
	}
	s.undo.add(s.store.Close)
	conn, err := s.storage.broker.Connect(broker.AdminAccount, "relay")
	if err != nil {
		return err
	}
	config := relay.Config{
		Store: s.store, Conn: conn, Keep: int64(settings.ChangeStreamSize), KeepBytes: s.storage.streamBytes,
		Copies: len(settings.Cluster.Servers), Timeout: settings.LogTimeout, Logger: s.logger.Named("relay"),
	}
	return settings.Cluster.RetryUntilMajority(ctx, s.logger, func(ctx context.Context) (err error) {
		s.changes, err = relay.Open(ctx, config)
		return err
	})
}

// startShard has the server follow or lead from here on.
func (s *server) startShard(ctx context.Context) error {
	s.settings.Pools.Policy.RouterDomain = s.routerDomain()
	s.settings.Pools.Policy.RouterScheme, _ = s.settings.TLS.schemes()
	newElector := s.standAlone
	if s.cluster != nil {
		newElector = s.joinCluster
	}
	elector, err := newElector(ctx)
	if err != nil {
		return err
	}
	s.shard = shard.New(shard.Config{
		Log: s.storage.log, Store: s.store, Writer: s.writer, Relay: s.changes, Elector: elector, Fail: s.logAndFail, Logger: s.logger,
		Timeouts: shard.Timeouts{
			Election: s.settings.Cluster.ElectionTimeout, Failover: s.settings.Cluster.FailoverWait,
			LogRequest: s.settings.LogTimeout, LogRetries: s.settings.LogRetryBudget,
		},
	})
	stored := s.store.Head()
	s.undo.addFunc(s.shard.Stop)
	if err := s.shard.Start(ctx); err != nil {
		return err
	}
	damagedGauge := registerState(s.metrics, s.store, s.changes)
	s.background(ctx, func(ctx context.Context) error {
		damaged, err := s.shard.Scrub(ctx, stored.Sequence)
		if damaged {
			damagedGauge.Set(1)
		}
		return err
	})
	// Only a log without events may take a store that has no owner, and a leader's worker is about to log some.
	if s.shard.Leads() {
		return s.bindStore(ctx)
	}
	return nil
}

// standAlone makes the keys, the writer and the elector of a server without peers.
func (s *server) standAlone(context.Context) (shard.Elector, error) {
	s.keys = keys.NewRing(keys.Folder(s.settings.DataDir.Keys()))
	s.writer = s.newWriter()
	solo := shard.NewSolo(shard.SoloConfig{Name: workers.EmbeddedName, Store: s.store, Describe: s.describe, Logger: s.logger})
	s.members = solo
	return solo, nil
}

func (s *server) newWriter() *commands.Writer {
	return commands.New(commands.Config{
		Log: s.storage.log, Store: s.store, Registry: registry.New(policies(s.settings, s.seal)),
		QueueLength: s.settings.QueueLength, ReceiptTTL: s.settings.ReceiptTTL, ResendTimeout: s.settings.LogRetryBudget,
		CheckDisk: s.room, DiskShortfall: s.shortOfRoom, TicketTTL: s.settings.Pools.RequestTTL, StallLimit: s.settings.Pools.Stall,
		Logger: s.logger.Named("writer"), Metrics: s.metrics,
	})
}

// startWorkers starts what every server runs, and has the controllers run whenever this one leads.
func (s *server) startWorkers(ctx context.Context) (err error) {
	s.background(ctx, trimWhenQuiet)
	s.gate = access.NewAuthenticator(s.shard.Serving(), s.store, s.admin.token)
	s.workers, err = workers.Start(ctx, workers.Config{
		Settings: s.settings.Workers, WorkerDir: s.settings.DataDir.Worker(), Blobs: s.workersStore(), CatchUp: s.shard.CatchUp,
		Store: s.store, Writer: s.writer, Keys: s.keys, Cluster: s.workersCluster, Fail: s.fail, Logger: s.logger, Metrics: s.metrics,
	})
	if err != nil {
		return err
	}
	s.undo.add(func() error {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.ShutdownTimeout)
		defer cancel()
		// Without a writer no suspend can be logged, so none is waited for.
		defer context.AfterFunc(s.shard.Serving(), cancel)()
		return s.workers.Stop(stopping)
	})
	s.undo.addFunc(s.shard.AddTask(s.lead))
	return nil
}

// awaitReady returns once a leader has done the bootstrap, and the views here show it.
func (s *server) awaitReady(ctx context.Context) error {
	if err := s.members.AwaitReady(ctx); err != nil {
		return err
	}
	// A follower checks the store too, or one that is not the cluster's would show only at a failover.
	if err := s.bindStore(ctx); err != nil {
		return err
	}
	return s.cluster.rememberLog(s.settings.DataDir, s.store.Head().LogID)
}

// openAPI serves callers over NATS and HTTP, and tells a CLI on this machine where.
func (s *server) openAPI(ctx context.Context) error {
	dir := s.settings.DataDir
	commandAPI := command.New(s.writer, s.settings.HTTPTimeout)
	queries := query.New(query.Config{
		Store: s.store, WatchKeepalive: s.settings.WatchKeepalive, InTouch: s.hearsLeader, WakeCheck: application.WakeCheck,
	})
	if err := s.serveNATS(ctx, commandAPI, queries); err != nil {
		return err
	}
	api := s.routes(ctx, commandAPI, queries)
	s.router.serve(s.requireLeaderContact(s.identify(routerToken, s.workers.Router())))
	s.api.serve(api)
	s.undo.add(func() error {
		ctx := context.WithoutCancel(ctx)
		// The API is still open during the hand-over, so that no caller is turned away.
		s.shard.HandOver(ctx)
		commandAPI.Close()
		queries.EndWatches()
		draining, cancel := context.WithTimeout(ctx, replyGrace)
		defer cancel()
		s.members.AwaitForwarded(draining)
		return dir.RemoveEndpoints()
	})
	if err := s.servePeers(ctx, api); err != nil {
		return err
	}
	web, bus := s.settings.TLS.schemes()
	endpoints := datadir.Endpoints{
		NATSURL: urlOf(bus, s.storage.broker.Addr()), HTTPURL: urlOf(web, s.api.addr), RouterURL: urlOf(web, s.router.addr),
		CertFile: s.settings.TLS.CertFile,
	}
	s.logger.Info("ready",
		zap.String("nats", endpoints.NATSURL), zap.String("http", endpoints.HTTPURL), zap.String("router", endpoints.RouterURL),
		zap.String("dataDir", string(dir)), zap.String("token", s.admin.source), zap.Uint64("position", s.store.Head().Position))
	return dir.WriteEndpoints(endpoints)
}

// serveNATS answers commands, queries and discovery in the admin's account, and in that of each token which connects.
func (s *server) serveNATS(ctx context.Context, commandAPI *command.Service, queries *query.Service) error {
	conn, err := s.storage.broker.Connect(broker.AdminAccount, "api")
	if err != nil {
		return err
	}
	service := discovery.New(Endpoints())
	serve := func(conn *nats.Conn, caller access.Caller) error {
		account := service.For(caller)
		return errors.Join(
			commandAPI.ServeNATS(conn, caller, account.Count),
			queries.ServeNATS(context.WithoutCancel(ctx), conn, caller, account.Count),
			account.Serve(conn),
		)
	}
	tokens := broker.TokenConfig{Gate: s.gate, Serve: serve, MaxConnections: s.settings.TokenConnections}
	return errors.Join(serve(conn, access.Admin()), conn.Flush(), s.storage.broker.AcceptTokens(tokens))
}
