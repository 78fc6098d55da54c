package projections

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ErrUnread means that the log could not be read just now. It is worth another try.
var ErrUnread = errors.New("the log cannot be read")

var errLagging = apierr.New(v1.Error_UNAVAILABLE, "this server is catching up with the log; try again, or another server, or ask for stale=true")

// Follow is how a follower applies the leader's commits, up to a sequence. It reads them from this server's copy
// of the log. The leader may have sent the last one along, as frame, and then that need not have reached the copy yet.
func (s *Store) Follow(ctx context.Context, sequence uint64, frame []byte) error {
	if sequence <= s.Head().Sequence {
		return nil
	}
	if frame != nil {
		sequence--
	}
	var applyErr error
	skip := s.shortcutsTo(ctx, sequence)
	err := s.replay(ctx, sequence, func(commit decoded) error {
		applyErr = s.applyFollowed(commit, skip)
		return applyErr
	})
	if err != nil && applyErr == nil && !errors.Is(err, events.ErrDamaged) && !errors.Is(err, events.ErrTooNew) {
		return fmt.Errorf("%w: %w", ErrUnread, err)
	}
	if err != nil || frame == nil {
		return err
	}
	commit, err := s.Head().Next(frame)
	if err != nil {
		return err
	}
	last, err := decode(commit)
	if err != nil {
		return err
	}
	return s.applyFollowed(last, skip)
}

// applyFollowed first moves the log's high-water mark, so that the views are never ahead of it.
func (s *Store) applyFollowed(commit decoded, skip shortcuts) error {
	if err := s.config.Log.AdvanceHighWater(commit.Head()); err != nil {
		return err
	}
	return s.apply(commit, skip)
}

// Barrier returns a commit that is no older than any that was acknowledged or shown before the call.
type Barrier func(context.Context) (sequence uint64, _ error)

// SetBarrier makes these views one of several copies, so that Current has to ask the leader. The timeout bounds each Current.
func (s *Store) SetBarrier(barrier Barrier, timeout time.Duration) {
	s.barrier, s.barrierTimeout = barrier, timeout
}

// Shared reports whether other servers have views of the same log.
func (s *Store) Shared() bool { return s.barrier != nil }

// Current returns once a read would see every command that was acknowledged before the
// call, by any server. Otherwise it returns UNAVAILABLE.
func (s *Store) Current(ctx context.Context) error {
	if !s.Shared() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.barrierTimeout)
	defer cancel()
	sequence, err := s.barrier(ctx)
	if err != nil {
		return err
	}
	return s.Await(ctx, func(head events.Head) bool { return head.Sequence >= sequence })
}

// Await returns once the views have got far enough, or UNAVAILABLE if ctx ends first.
func (s *Store) Await(ctx context.Context, farEnough func(events.Head) bool) error {
	for {
		head, moved := s.feed.watch()
		if farEnough(head) {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return errLagging
		}
	}
}
