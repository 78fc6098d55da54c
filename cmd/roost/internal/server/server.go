// Package server wires the parts of `roost serve` and `roost worker run` together, and starts and stops
// them in order.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/discovery"
	"github.com/roost/roost/cmd/roost/internal/space"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/query"
	"github.com/roost/roost/commands/decide/application"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/relay"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/clock"
	"github.com/roost/roost/workers"
)

type server struct {
	settings Settings
	logger   *zap.Logger
	metrics  *prometheus.Registry
	clock    *clock.Clock
	admin    credential
	gate     *access.Gate
	keys     *workers.Keys
	// tls is nil for none.
	tls  *tls.Config
	undo teardown
	// fail stops the server, which then exits with the error.
	fail func(error)

	api, router *listener
	storage     storage
	binding     sync.Mutex
	storeBound  bool
	disk        *space.Gauge
	// lowPeer has the refusal while another server's disk is low.
	lowPeer atomic.Pointer[error]
	store   *projections.Store
	writer  *commands.Writer
	changes *relay.Relay
	// These are nil for a server without peers.
	cluster        *clustered
	workersCluster *workers.Cluster
	// writing ends with the writer.
	writing context.Context
}

// Run serves until ctx ends or a part fails, and returns after the shutdown. If that
// has stalled, parts still run, and the caller must end the process.
func Run(ctx context.Context, settings Settings, logger *zap.Logger) error {
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &server{settings: settings, logger: logger, metrics: newMetrics(), fail: fail}
	return unlessStalled(serving, settings.ShutdownTimeout+closingTime, func() error { return s.run(ctx, serving) })
}

func (s *server) run(asked, serving context.Context) (err error) {
	defer s.undo.run(&err)
	limitGarbage(serving)
	for _, step := range []func(context.Context) error{s.claim, s.watchDisk, s.startClock, s.openViews, s.startWriter, s.openDoors} {
		if err = step(serving); err != nil {
			break
		}
	}
	if err == nil {
		<-serving.Done()
		s.logger.Info("shutting down")
	}
	if asked.Err() != nil {
		return nil // asked to stop, perhaps while still starting
	}
	if cause := context.Cause(serving); cause != nil {
		return cause
	}
	return err
}

// background runs a part until the teardown reaches it.
func (s *server) background(ctx context.Context, run func(context.Context) error) {
	s.backgroundUntil(ctx, &s.undo, run)
}

func (s *server) backgroundUntil(ctx context.Context, undo *teardown, run func(context.Context) error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			s.logger.Error("the server cannot go on", zap.Error(err))
			s.fail(err)
		}
	}()
	undo.add(func() error {
		stop()
		<-done
		return nil
	})
}

// claim takes the data directory and the ports, before any slow work.
func (s *server) claim(ctx context.Context) error {
	dir := s.settings.DataDir
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	s.undo.add(unlock)
	if err := dir.Retract(); err != nil {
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
	if s.api, err = s.listen(ctx, "--http-addr", s.settings.HTTPAddr, probes(func() bool { return false }, http.HandlerFunc(notReady))); err != nil {
		return err
	}
	s.router, err = s.listen(ctx, "--router-addr", s.settings.RouterAddr, http.HandlerFunc(notReady))
	return err
}

func (s *server) openViews(ctx context.Context) (err error) {
	bus := broker.Config{Addr: s.settings.NATSAddr, TLS: s.tls, Cluster: s.cluster.routes(s.settings.Cluster), Tokens: map[string]broker.Account{s.admin.token: broker.AdminAccount}}
	if s.storage, err = openStorage(ctx, s.settings, bus, s.logger, &s.undo); err != nil {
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
	err = untilMajority(ctx, s.settings.Cluster, s.logger, func(ctx context.Context) (err error) {
		s.changes, err = relay.Open(ctx, relay.Config{
			Store: s.store, Conn: conn, Keep: int64(s.settings.ChangeStreamSize), KeepBytes: s.storage.streamBytes, Copies: len(s.settings.Cluster.Servers),
			Timeout: s.settings.LogTimeout, Logger: s.logger.Named("relay"),
		})
		return err
	})
	stored := s.store.Head()
	if err == nil && s.cluster == nil {
		err = s.replay(ctx)
	}
	if err != nil {
		return err
	}
	damaged := registerState(s.metrics, s.store, s.changes)
	s.background(ctx, func(ctx context.Context) error { return s.scrub(ctx, stored.Sequence, damaged) })
	return nil
}

// replay brings the views of a server without peers up to the log, and starts its relay.
func (s *server) replay(ctx context.Context) error {
	changes := s.changes
	began, stored := time.Now(), s.store.Head()
	if err := s.store.CatchUp(ctx); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	if replayed := s.store.Head().Position - stored.Position; replayed > 0 {
		s.logger.Info("replayed the log", zap.Uint64("events", replayed), zap.Duration("took", time.Since(began)))
	}
	s.background(ctx, func(ctx context.Context) error {
		changes.Run(ctx)
		if err := changes.Flush(context.WithoutCancel(ctx)); err != nil {
			s.logger.Warn("the change stream catches up at the next start", zap.Error(err))
		}
		return nil
	})
	return nil
}

// scrub checks the part of the log that the start did not have to read. The views
// are whole even if it is not, so a server without peers goes on and says so. In a cluster
// it stops, before another server can copy the damage.
func (s *server) scrub(ctx context.Context, end uint64, damaged prometheus.Gauge) error {
	err := s.storage.log.Scrub(ctx, end)
	for s.cluster != nil && err != nil && !errors.Is(err, events.ErrDamaged) && ctx.Err() == nil {
		time.Sleep(s.settings.Cluster.ElectionTimeout) // its copy is still catching up
		err = s.storage.log.Scrub(ctx, end)
	}
	switch {
	case err == nil && s.cluster != nil:
		s.logger.Info("this server's copy of the log is sound", zap.Uint64("commits", end))
	case errors.Is(err, events.ErrDamaged) && s.cluster != nil && !errors.Is(err, events.ErrArchiveGap):
		return fmt.Errorf("%w; %s", err, replaceCopy)
	case errors.Is(err, events.ErrDamaged):
		damaged.Set(1)
		s.logger.Error("the views can no longer be rebuilt; keep them, and restore a backup", zap.Error(err))
	case err != nil && ctx.Err() == nil:
		s.logger.Warn("the log could not be checked", zap.Error(err))
	}
	return nil
}

func (s *server) startWriter(ctx context.Context) (err error) {
	s.settings.Pools.Policy.RouterDomain = s.routerDomain()
	s.settings.Pools.Policy.RouterScheme, _ = s.settings.TLS.schemes()
	if s.cluster != nil {
		return s.joinCluster(ctx)
	}
	s.keys = workers.NewKeys(s.store, s.settings.DataDir.Keys())
	if s.writer, err = commands.NewWriter(ctx, s.writerConfig()); err != nil {
		return err
	}
	var ended context.CancelFunc
	s.writing, ended = context.WithCancel(context.WithoutCancel(ctx))
	s.background(ctx, func(ctx context.Context) error {
		defer ended()
		return s.writer.Run(ctx)
	})
	return s.bindStore(ctx)
}

func (s *server) writerConfig() commands.Config {
	return commands.Config{
		Log: s.storage.log, Store: s.store, Registry: registry.New(policies(s.settings, s.keys.Seal)),
		QueueLength: s.settings.QueueLength, ReceiptTTL: s.settings.ReceiptTTL, Patience: s.settings.LogPatience,
		Room: s.room, ShortOfRoom: s.shortOfRoom, TicketTTL: s.settings.Pools.RequestTTL, Stall: s.settings.Pools.Stall,
		Logger: s.logger.Named("writer"), Metrics: s.metrics,
	}
}

// prepare logs what callers count on.
func (s *server) prepare(ctx context.Context, undo *teardown, metrics prometheus.Registerer) error {
	if err := s.ensureTenant(ctx, names.DefaultTenant); err != nil {
		return err
	}
	return s.syncPools(ctx, undo, metrics)
}

// govern prepares, and starts what the writer's server runs beside the controllers.
func (s *server) govern(ctx context.Context, undo *teardown, term *workers.Term, metrics prometheus.Registerer) error {
	if s.cluster != nil && s.cluster.member.IsOpen() {
		s.backgroundUntil(ctx, undo, s.keepPrepared)
	} else if err := s.prepare(ctx, undo, metrics); err != nil {
		return err
	}
	s.writer.Opened()
	s.backgroundUntil(ctx, undo, s.archive)
	s.backgroundUntil(ctx, undo, func(ctx context.Context) error { return term.RunPools(ctx, s.settings.Pools.MaxChores) })
	return nil
}

func (s *server) openDoors(ctx context.Context) error {
	s.background(ctx, trimWhenQuiet)
	s.gate = access.NewGate(s.writing, s.store, s.admin.token)
	dir := s.settings.DataDir
	set, err := workers.Start(ctx, workers.Config{
		Settings: s.settings.Workers, WorkerDir: dir.Worker(), Blobs: s.workersStore(), CatchUp: s.catchUp,
		Store: s.store, Writer: s.writer, Keys: s.keys, Cluster: s.workersCluster, Fail: s.fail, Logger: s.logger, Metrics: s.metrics,
	})
	if err != nil {
		return err
	}
	s.undo.add(func() error {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.ShutdownTimeout)
		defer cancel()
		// Without a writer no suspend can be logged, so none is waited for.
		defer context.AfterFunc(s.writing, cancel)()
		return set.Stop(stopping)
	})
	if s.cluster != nil {
		err = s.takePart(ctx, set)
	} else {
		err = s.govern(ctx, &s.undo, set.Lead(workers.Unrivalled), s.metrics)
	}
	if err == nil {
		err = s.openBoskos(ctx)
	}
	if err != nil {
		return err
	}

	door := commands.NewDoor(s.writer, s.settings.HTTPTimeout)
	queries := query.New(query.Config{Store: s.store, WatchKeepalive: s.settings.WatchKeepalive, InTouch: s.hearsWriter, WakeCheck: application.WakeCheck})
	conn, err := s.storage.broker.Connect(broker.AdminAccount, "door")
	if err != nil {
		return err
	}
	service := discovery.New(Endpoints())
	serve := func(conn *nats.Conn, caller access.Caller) error {
		account := service.For(caller)
		return errors.Join(door.ServeNATS(conn, caller, account.Count), queries.ServeNATS(context.WithoutCancel(ctx), conn, caller, account.Count), account.Serve(conn))
	}
	if err := errors.Join(serve(conn, access.Admin()), conn.Flush(), s.storage.broker.Welcome(broker.Guests{Gate: s.gate, Serve: serve, MaxConnections: s.settings.TokenConnections})); err != nil {
		return err
	}
	web, bus := s.settings.TLS.schemes()
	endpoints := datadir.Endpoints{
		NATSURL: urlOf(bus, s.storage.broker.Addr()), HTTPURL: urlOf(web, s.api.addr), RouterURL: urlOf(web, s.router.addr), CertFile: s.settings.TLS.CertFile,
	}
	api := s.routes(ctx, door, queries, set)
	s.router.serve(s.whileInTouch(s.identify(routerToken, set.Router())))
	s.api.serve(api)
	s.undo.add(func() error {
		s.retire(ctx)
		door.Close()
		queries.EndWatches()
		s.drain(ctx)
		return dir.Retract()
	})
	if err := s.servePeers(ctx, api); err != nil {
		return err
	}
	s.logger.Info("ready", zap.String("nats", endpoints.NATSURL), zap.String("http", endpoints.HTTPURL), zap.String("router", endpoints.RouterURL),
		zap.String("dataDir", string(dir)), zap.String("token", s.admin.source), zap.Uint64("position", s.store.Head().Position))
	return dir.Announce(endpoints)
}
