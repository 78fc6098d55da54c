package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/shard/cluster"
	"github.com/roost/roost/events"
	"github.com/roost/roost/workers"
)

const (
	joinDelay = 50 * time.Millisecond
	// tellEvery is how often a server that waits for the others says so.
	tellEvery = 10 * time.Second
)

// untilMajority repeats a step of the start for as long as too few servers are up. Outside a cluster it tries once.
func untilMajority(ctx context.Context, settings cluster.Settings, logger *zap.Logger, step func(context.Context) error) error {
	if !settings.On() {
		return step(ctx)
	}
	// NATS drops a request that comes before its first election, so the first tries are short.
	for told, timeout := time.Now(), settings.ElectionTimeout/4; ; timeout = min(timeout*5/4, tellEvery) {
		trying, cancel := context.WithTimeout(ctx, timeout)
		err := step(trying)
		if trying.Err() == nil {
			timeout = timeout * 4 / 5
		}
		if cancel(); err == nil || errors.Is(err, events.ErrDamaged) || errors.Is(err, events.ErrTooNew) || errors.Is(err, events.ErrForeignStore) || ctx.Err() != nil {
			return err
		}
		if time.Since(told) > tellEvery {
			told = time.Now()
			logger.Warn("waiting for the other servers: all of them at the first start, and later a majority, with the same secret", zap.Error(err))
		}
		time.Sleep(joinDelay)
	}
}

// joinCluster is startWriter for a server that is the writer only while it is elected.
func (s *server) joinCluster(ctx context.Context) error {
	settings, log := s.settings.Cluster, s.storage.log
	conn, err := s.storage.broker.Connect(broker.LogAccount, "peers")
	if err != nil {
		return err
	}
	err = untilMajority(ctx, settings, s.logger, func(ctx context.Context) (err error) {
		if err = log.OpenClaims(ctx); err == nil {
			s.keys, err = workers.OpenSharedKeys(ctx, s.store, s.settings.DataDir.Keys(), workers.SharedKeysConfig{
				Conn: conn, Copies: len(settings.Servers), WrappingKey: settings.Secret.WrappingKey(), Timeout: settings.FailoverWait,
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	s.writer = commands.New(s.writerConfig())
	var left context.CancelFunc
	s.writing, left = context.WithCancel(context.WithoutCancel(ctx))
	s.undo.add(func() error { left(); return nil })
	s.cluster.member, err = cluster.Join(s.writing, cluster.Config{
		Settings: settings, Replica: s.storage.broker, Conn: conn, Log: log, Store: s.store, Writer: s.writer,
		LogTimeout: s.settings.LogTimeout, LogPatience: s.settings.LogPatience, Describe: s.describe, Logger: s.logger.Named("cluster"),
	})
	s.workersCluster = &workers.Cluster{Conn: conn, AtWriter: s.atWriter}
	return err
}

// atWriter is for a route that needs what only the writer's server has in memory.
func (s *server) atWriter(here http.Handler) http.Handler {
	if s.cluster == nil {
		return here
	}
	return s.cluster.peers.AtWriter(s.cluster.member, here)
}

// takePart follows or leads from now on, and returns once the views are current and the cluster is open.
func (s *server) takePart(ctx context.Context, set *workers.Set) error {
	member := s.cluster.member
	s.background(ctx, s.watchPeersDisks)
	registerMember(s.metrics, member, s.storage.log)
	s.background(ctx, member.WatchReplica)
	s.background(ctx, func(ctx context.Context) error {
		err := member.Run(ctx, func(ctx context.Context, term *cluster.Term) error { return s.duties(ctx, set, term) })
		if errors.Is(err, events.ErrDamaged) {
			err = fmt.Errorf("%w; %s", err, replaceCopy)
		}
		return err
	})
	// Ready means that the next server may be restarted.
	for ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, tellEvery)
		ready := member.AwaitOpened(waiting) && member.AwaitSettled(waiting) && s.store.Current(waiting) == nil
		if cancel(); ready {
			// A follower too, or a store that is not the cluster's would show only at a failover.
			if err := s.bindStore(ctx); err != nil {
				return err
			}
			return s.bindToLog()
		}
		s.logger.Warn("waiting for a writer, and to catch up with it", zap.Uint64("position", s.store.Head().Position), zap.Strings("streamsBehind", member.Behind()))
	}
	return ctx.Err()
}

const replaceCopy = "the other servers have their own copies, so start this one with an empty --data-dir"

// duties is what this server does while it is the writer.
func (s *server) duties(ctx context.Context, set *workers.Set, term *cluster.Term) (err error) {
	metrics := &passingMetrics{Registerer: s.metrics}
	defer metrics.withdraw()
	var undo teardown
	defer undo.run(&err)
	s.backgroundUntil(ctx, &undo, func(ctx context.Context) error {
		s.changes.Resume(ctx)
		return nil
	})
	if err := s.bindStore(ctx); err != nil {
		return err
	}
	controllers := set.Lead(term.Confirm)
	undo.add(func() error { controllers.End(); return nil })
	if err := s.govern(ctx, &undo, controllers, metrics); err != nil {
		return err
	}
	term.Open()
	<-ctx.Done()
	return nil
}

// keepPrepared is prepare for a cluster that is open. A fault that stopped this writer's server would stop each next one's too.
func (s *server) keepPrepared(ctx context.Context) error {
	for {
		err := s.whilePrepared(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the term is over
		}
		s.logger.Error("the default tenant or the Boskos flags cannot be applied; the cluster goes on as it is", zap.Duration("retry", tellEvery), zap.Error(err))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tellEvery):
		}
	}
}

func (s *server) whilePrepared(ctx context.Context) (err error) {
	metrics := &passingMetrics{Registerer: s.metrics}
	defer metrics.withdraw()
	var undo teardown
	defer undo.run(&err)
	if err = s.prepare(ctx, &undo, metrics); err == nil {
		<-ctx.Done()
	}
	return err
}

// servePeers opens the API to the other servers, and to this one's own worker.
func (s *server) servePeers(ctx context.Context, api http.Handler) error {
	if s.cluster == nil {
		return nil
	}
	s.cluster.peerPort.serve(cluster.Handler(s.cluster.membership.LogID, api))
	return s.startOwnWorker(ctx)
}

// retire hands the writer's work over while the doors are still open, so that no caller is turned away.
func (s *server) retire(ctx context.Context) {
	if s.cluster == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.Cluster.FailoverWait)
	defer cancel()
	s.cluster.member.HandOver(ctx)
}

// drain waits for the commands that are with the writer.
func (s *server) drain(ctx context.Context) {
	if s.cluster == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	s.cluster.member.Drain(ctx)
}
