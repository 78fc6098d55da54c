package shard

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/sys/waits"
)

// Scrub checks this server's copy of the log up to a sequence: the part that the start did not have to replay.
//
// The views are whole even if that part is not, so damage is only logged and reported. But damage to
// a cluster server's own copy is an error, since that server must stop before another copies from it.
func (s *Shard) Scrub(ctx context.Context, end uint64) (damaged bool, _ error) {
	logger := s.config.Logger
	err := s.config.Log.Scrub(ctx, end)
	// In a cluster any other error means that the copy is still catching up.
	for !s.sole && err != nil && !errors.Is(err, events.ErrDamaged) && waits.Sleep(ctx, s.config.Election) == nil {
		err = s.config.Log.Scrub(ctx, end)
	}
	damaged = errors.Is(err, events.ErrDamaged)
	switch {
	case err == nil && !s.sole:
		logger.Info("this server's copy of the log is sound", zap.Uint64("commits", end))
	case damaged && !s.sole && !errors.Is(err, events.ErrArchiveGap):
		return false, adviseReplacement(err)
	case damaged:
		logger.Error("the views can no longer be rebuilt; keep them, and restore a backup", zap.Error(err))
	case err != nil && ctx.Err() == nil:
		logger.Warn("the log could not be checked", zap.Error(err))
	}
	return damaged, nil
}

func adviseReplacement(damage error) error {
	return fmt.Errorf("%w; the other servers have their own copies, so start this one with an empty --data-dir", damage)
}
