package shard

import (
	"context"
	"sync"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// ErrNoLeader is the answer to a read for which no leader could be asked in time.
var ErrNoLeader = apierr.New(v1.Error_UNAVAILABLE, "this server can reach no writer, so it cannot tell what is current; "+
	"try again, or another server, or ask for stale=true. `roost status` shows which are up")

// CatchUp returns once the views hold every commit that the log had when it was called.
func (s *Shard) CatchUp(ctx context.Context) error {
	if !s.sole {
		return s.config.Store.Current(ctx)
	}
	// The views of a single server have every acknowledged commit, but may lack one that is still in doubt.
	ctx, cancel := context.WithTimeout(ctx, s.config.LogRequest)
	defer cancel()
	end, err := s.config.Log.End(ctx)
	if err != nil {
		return err
	}
	return s.config.Store.Await(ctx, func(head events.Head) bool { return head.Sequence >= end })
}

// readBarrier implements projections.Barrier: a read is linearizable once the views have the commit that it returns.
// It tries until ctx ends. A single server needs none, since its views are the only ones.
func (s *Shard) readBarrier(ctx context.Context) (uint64, error) {
	for {
		if sequence, err := s.barriers.call(ctx); err == nil {
			return sequence, nil
		}
		if waits.Sleep(ctx, retryDelay) != nil {
			return 0, ErrNoLeader
		}
	}
}

func (s *Shard) askLeader() (uint64, error) {
	ctx, cancel := context.WithTimeout(s.serving, s.config.Election)
	defer cancel()
	if term := s.currentTerm(); term != nil && term.ctx.Err() == nil {
		return term.ReadIndex(ctx)
	}
	return s.elector.AskLeader(ctx)
}

// ReadIndex returns the sequence of a commit that is no older than any that was acknowledged or shown,
// by any server, before the call. It asks a majority whether this server still leads.
func (t *Term) ReadIndex(ctx context.Context) (sequence uint64, _ error) {
	return t.confirmations.call(ctx)
}

// Confirm returns nil if no later leader had begun at some moment after the call.
func (t *Term) Confirm(ctx context.Context) error {
	if t.shard.sole {
		return nil
	}
	_, err := t.ReadIndex(ctx)
	return err
}

// confirmWithMajority ends the term if it fails. The index is the last commit that was attempted, and not the last
// that was acknowledged, since a follower may apply a commit before the leader hears that it is stored.
func (t *Term) confirmWithMajority() (uint64, error) {
	index := t.shard.replica.lastAttempted()
	err := t.retryWithMajority(t.record.Confirm)
	if err != nil {
		t.end(err)
	}
	return index, err
}

// coalescer lets concurrent callers share one call of run. Unlike singleflight it never gives a caller
// the result of a call that began before the caller came, since that result could be stale.
type coalescer struct {
	run func() (uint64, error)

	mu sync.Mutex
	// next is the call that has callers and has not begun.
	next    *sharedCall
	running bool
}

type sharedCall struct {
	done     chan struct{}
	sequence uint64
	err      error
}

func (c *coalescer) call(ctx context.Context) (uint64, error) {
	c.mu.Lock()
	if c.next == nil {
		c.next = &sharedCall{done: make(chan struct{})}
	}
	joined := c.next
	if !c.running {
		c.running = true
		go c.runAll()
	}
	c.mu.Unlock()
	select {
	case <-joined.done:
		return joined.sequence, joined.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (c *coalescer) runAll() {
	for {
		c.mu.Lock()
		current := c.next
		c.next, c.running = nil, current != nil
		c.mu.Unlock()
		if current == nil {
			return
		}
		current.sequence, current.err = c.run()
		close(current.done)
	}
}
