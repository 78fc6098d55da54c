// Package server wires the parts of `roost serve` and `roost worker run` together, and starts and stops
// them in order.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/application"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/access"
	"github.com/roost/roost/projections/query"
	"github.com/roost/roost/projections/relay"
	"github.com/roost/roost/proto/names"
	"github.com/roost/roost/workers"
)

type server struct {
	settings Settings
	logger   *zap.Logger
	metrics  *prometheus.Registry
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
	store       *projections.Store
	writer      *commands.Writer
	// writing ends with the writer.
	writing context.Context
}

// Run serves until ctx ends or a part fails, and returns after a clean shutdown.
func Run(ctx context.Context, settings Settings, logger *zap.Logger) (err error) {
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &server{settings: settings, logger: logger, metrics: newMetrics(), fail: fail}
	defer s.undo.run(&err)
	for _, step := range []func(context.Context) error{s.claim, s.openViews, s.startWriter, s.openDoors} {
		if err = step(serving); err != nil {
			break
		}
	}
	if err == nil {
		<-serving.Done()
		logger.Info("shutting down")
	}
	if ctx.Err() != nil {
		return nil // asked to stop, perhaps while still starting
	}
	if cause := context.Cause(serving); cause != nil {
		return cause
	}
	return err
}

// background runs a part until the teardown reaches it.
func (s *server) background(ctx context.Context, run func(context.Context) error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			s.logger.Error("the server cannot go on", zap.Error(err))
			s.fail(err)
		}
	}()
	s.undo.add(func() error {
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
	bus := broker.Config{Addr: s.settings.NATSAddr, TLS: s.tls, Tokens: map[string]broker.Account{s.admin.token: broker.AdminAccount}}
	if s.storage, err = openStorage(ctx, s.settings, bus, s.logger, &s.undo); err != nil {
		return err
	}
	if s.store, err = projections.Open(ctx, s.storage.views); err != nil {
		return err
	}
	s.undo.add(s.store.Close)
	conn, err := s.storage.broker.Connect(broker.AdminAccount, "relay")
	if err != nil {
		return err
	}
	changes, err := relay.Open(ctx, relay.Config{
		Store: s.store, Conn: conn, Keep: int64(s.settings.ChangeStreamSize), Timeout: s.settings.LogTimeout, Logger: s.logger.Named("relay"),
	})
	if err != nil {
		return err
	}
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
	damaged := registerState(s.metrics, s.store, changes)
	s.background(ctx, func(ctx context.Context) error {
		s.scrub(ctx, stored.Sequence, damaged)
		return nil
	})
	return nil
}

// scrub checks the part of the log that the start did not have to read. The views
// are whole even if it is not, so the server goes on and says so.
func (s *server) scrub(ctx context.Context, end uint64, damaged prometheus.Gauge) {
	_, err := s.storage.log.Replay(ctx, events.Head{}, end, func(events.Sealed) error { return nil })
	switch {
	case errors.Is(err, events.ErrDamaged):
		damaged.Set(1)
		s.logger.Error("the views can no longer be rebuilt; keep them, and restore the log from a copy", zap.Error(err))
	case err != nil && ctx.Err() == nil:
		s.logger.Warn("the log could not be checked", zap.Error(err))
	}
}

func (s *server) startWriter(ctx context.Context) (err error) {
	s.settings.Pools.Policy.RouterDomain = s.routerDomain()
	s.settings.Pools.Policy.RouterScheme, _ = s.settings.TLS.schemes()
	s.keys = workers.NewKeys(s.store, s.settings.DataDir.Keys())
	s.writer, err = commands.NewWriter(ctx, commands.Config{
		Log: s.storage.log, Store: s.store, Registry: registry(s.settings, s.keys.Seal),
		QueueLength: s.settings.QueueLength, ReceiptTTL: s.settings.ReceiptTTL, Patience: s.settings.LogPatience,
		TicketTTL: s.settings.Pools.RequestTTL, Stall: s.settings.Pools.Stall,
		Logger: s.logger.Named("writer"), Metrics: s.metrics,
	})
	if err != nil {
		return err
	}
	var ended context.CancelFunc
	s.writing, ended = context.WithCancel(context.WithoutCancel(ctx))
	s.background(ctx, func(ctx context.Context) error {
		defer ended()
		return s.writer.Run(ctx)
	})
	return nil
}

func (s *server) openDoors(ctx context.Context) error {
	s.background(ctx, trimWhenQuiet)
	s.gate = access.NewGate(s.writing, s.store, s.admin.token)
	dir := s.settings.DataDir
	set, err := workers.Start(ctx, workers.Config{
		Settings: s.settings.Workers, WorkerDir: dir.Worker(), Blobs: s.storage.blobs, CatchUp: s.catchUp,
		Store: s.store, Writer: s.writer, Keys: s.keys, Fail: s.fail, Logger: s.logger, Metrics: s.metrics,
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
	term := set.Lead()
	if err := s.ensureTenant(ctx, names.DefaultTenant); err != nil {
		return err
	}
	if err := s.openPools(ctx, term); err != nil {
		return err
	}

	door := commands.NewDoor(s.writer, s.settings.HTTPTimeout)
	queries := query.New(query.Config{Store: s.store, WatchKeepalive: s.settings.WatchKeepalive, WakeCheck: application.WakeCheck})
	conn, err := s.storage.broker.Connect(broker.AdminAccount, "door")
	if err != nil {
		return err
	}
	serve := func(conn *nats.Conn, caller access.Caller) error {
		return errors.Join(door.ServeNATS(conn, caller), queries.ServeNATS(context.WithoutCancel(ctx), conn, caller))
	}
	if err := errors.Join(serve(conn, access.Admin()), conn.Flush(), s.storage.broker.Welcome(broker.Guests{Gate: s.gate, Serve: serve})); err != nil {
		return err
	}
	web, bus := s.settings.TLS.schemes()
	endpoints := datadir.Endpoints{
		NATSURL: urlOf(bus, s.storage.broker.Addr()), HTTPURL: urlOf(web, s.api.addr), RouterURL: urlOf(web, s.router.addr), CertFile: s.settings.TLS.CertFile,
	}
	s.router.serve(s.identify(routerToken, set.Router()))
	s.api.serve(s.routes(ctx, door, queries, set))
	s.undo.add(func() error {
		door.Close()
		queries.EndWatches()
		return dir.Retract()
	})
	s.logger.Info("ready", zap.String("nats", endpoints.NATSURL), zap.String("http", endpoints.HTTPURL), zap.String("router", endpoints.RouterURL),
		zap.String("dataDir", string(dir)), zap.String("token", s.admin.source), zap.Uint64("position", s.store.Head().Position))
	return dir.Announce(endpoints)
}
