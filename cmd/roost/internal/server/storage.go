package server

import (
	"cmp"
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// storage is the log of a locked data directory, and how to open its views.
type storage struct {
	broker *broker.Broker
	log    *events.Log
	blobs  blob.Store
	views  projections.Config
	// streamBytes bounds the change stream.
	streamBytes int64
}

func openStorage(ctx context.Context, settings Settings, nats broker.Config, logger *zap.Logger, undo *teardown) (storage, error) {
	var (
		s   storage
		err error
	)
	if s.blobs, err = openStore(ctx, settings, logger); err != nil {
		return s, err
	}
	nats.Dir, nats.Logger = settings.DataDir.NATS(), logger.Named("nats")
	if s.broker, err = broker.Start(nats); err != nil {
		return s, err
	}
	undo.addFunc(s.broker.Close)
	conn, err := s.broker.Connect(broker.LogAccount, "log")
	if err != nil {
		return s, err
	}
	names := events.DefaultNames()
	config := events.Config{
		Conn: conn, Names: names, HighWaterPath: settings.DataDir.LogHighWater(), Archive: s.blobs, Timeout: settings.LogTimeout,
		Replication: events.Replication{Copies: len(settings.Cluster.Servers), End: s.broker.Streams(names).LogEnd},
	}
	err = settings.Cluster.RetryUntilMajority(ctx, logger, func(ctx context.Context) (err error) {
		s.log, err = events.Open(ctx, config)
		return err
	})
	if err != nil {
		return s, err
	}
	undo.add(s.log.Close)
	if s.streamBytes, err = settings.changeBytes.half(settings.DataDir); err != nil {
		return s, err
	}
	s.views = projections.Config{
		Dir: settings.DataDir.Views(), Log: s.log, Folds: registry.Folds(), Window: uint64(settings.ChangeWindow), Logger: logger,
		WindowBytes: uint64(s.streamBytes),
	}
	return s, nil
}

// openOffline opens the storage of a stopped server, with no listener.
func openOffline(ctx context.Context, settings Settings, logger *zap.Logger, undo *teardown) (storage, error) {
	if !settings.DataDir.Exists() {
		return storage{}, fmt.Errorf("%s is not a Roost data directory; name one with --data-dir", settings.DataDir)
	}
	unlock, err := settings.DataDir.Lock()
	if err != nil {
		return storage{}, err
	}
	undo.add(unlock)
	if membership, err := settings.DataDir.Membership(); err != nil || membership.Cluster != "" {
		return storage{}, cmp.Or(err, fmt.Errorf("%s belongs to a cluster, whose log cannot be opened alone; "+
			"verify a running server, and to rebuild remove %s and start it",
			settings.DataDir, settings.DataDir.Views()))
	}
	if !settings.Store.Shared() {
		if settings.Store.address, err = settings.DataDir.Store(); err != nil {
			return storage{}, err
		}
	}
	return openStorage(ctx, settings, broker.Config{}, logger, undo)
}

// Rebuild makes a stopped server's views anew from its log.
func Rebuild(ctx context.Context, settings Settings, logger *zap.Logger) (_ events.Head, err error) {
	var undo teardown
	defer undo.run(&err)
	s, err := openOffline(ctx, settings, logger, &undo)
	if err != nil {
		return events.Head{}, err
	}
	return projections.Rebuild(ctx, s.views)
}

// Verify checks a stopped server's hash chain, and its views against a replay.
func Verify(ctx context.Context, settings Settings, logger *zap.Logger) (_ *v1.VerifyReport, err error) {
	var undo teardown
	defer undo.run(&err)
	s, err := openOffline(ctx, settings, logger, &undo)
	if err != nil {
		return nil, err
	}
	store, err := projections.Open(ctx, s.views)
	if err != nil {
		return nil, err
	}
	undo.add(store.Close)
	return store.Verify(ctx)
}
