package cluster

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/sys/waits"
)

const (
	majorityRetryDelay = 50 * time.Millisecond
	// warnInterval is how often a server that waits for the others logs that it does.
	warnInterval = 10 * time.Second
)

// RetryUntilMajority repeats a step of the start for as long as too few servers are up, or until ctx ends.
// Outside a cluster it tries once.
func (s *Settings) RetryUntilMajority(ctx context.Context, logger *zap.Logger, step func(context.Context) error) error {
	if !s.On() {
		return step(ctx)
	}
	// NATS drops a request that comes before its first election, so the timeout begins short and grows slowly.
	timeout, warned := s.ElectionTimeout/4, time.Now()
	for {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := step(attempt)
		if attempt.Err() != nil {
			timeout = min(timeout*5/4, warnInterval)
		}
		cancel()
		if err == nil || isPermanent(err) || waits.Sleep(ctx, majorityRetryDelay) != nil {
			return err
		}
		if time.Since(warned) > warnInterval {
			warned = time.Now()
			logger.Warn("waiting for the other servers: all of them at the first start, and later a majority, with the same secret",
				zap.Error(err))
		}
	}
}

func isPermanent(err error) bool {
	return errors.Is(err, events.ErrDamaged) || errors.Is(err, events.ErrTooNew) || errors.Is(err, events.ErrForeignStore)
}

// AwaitReady implements shard.Membership. A rolling restart goes on to the next server once this one is ready,
// so its copies of all streams must keep up too.
func (m *Member) AwaitReady(ctx context.Context) error {
	for ctx.Err() == nil {
		if m.readyWithin(ctx, warnInterval) {
			return nil
		}
		m.config.Logger.Warn("waiting for a writer, and to catch up with it",
			zap.Uint64("position", m.config.Store.Head().Position), zap.Strings("streamsBehind", m.laggingStreams()))
	}
	return ctx.Err()
}

func (m *Member) readyWithin(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !m.IsOpen() || !m.inSync() {
		if waits.Sleep(ctx, pollInterval) != nil {
			return false
		}
	}
	return m.config.Store.Current(ctx) == nil
}
