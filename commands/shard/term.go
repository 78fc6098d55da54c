package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/sys/waits"
)

// Why a term ends, other than by a failure of the server.
var (
	errDeposed     = errors.New("NATS has elected another server, or this one has lost its majority")
	errUnconfirmed = errors.New("no majority confirms the writer")
	errHandedOver  = errors.New("the server is handing over")
)

// Term is one stretch of time in which this server leads. It implements commands.Peers.
type Term struct {
	shard *Shard
	epoch uint64
	// ctx ends with the term.
	ctx context.Context
	end context.CancelCauseFunc

	record        LeadershipRecord
	confirmations coalescer
	open          atomic.Bool

	// running counts the leader tasks and the watch for a deposal.
	running sync.WaitGroup
	// cleanups are guarded by the shard's mutex.
	cleanups []func()
}

// lead runs one term, and returns it when it is over. Its tasks may still be stopping.
func (s *Shard) lead() *Term {
	t := &Term{shard: s}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	t.confirmations.run = t.confirmWithMajority
	ignoreStop := context.AfterFunc(s.running, func() { t.end(context.Canceled) })
	defer ignoreStop()
	t.running.Go(func() {
		s.elector.AwaitDeposal(t.ctx)
		t.Depose()
	})

	err := t.takeOver()
	switch {
	case err != nil:
	case s.sole:
		// No next leader will decide what is queued, so the term outlasts Stop until that is done.
		ignoreStop()
		s.setTerm(t)
		err = s.replica.writeAndDrain(s.running)
		s.endServing()
	default:
		s.config.Logger.Info("this server is the writer", zap.Uint64("epoch", t.epoch))
		s.setTerm(t)
		err = s.replica.write(t.ctx, s.retiring)
	}

	if fatal := t.fatal(err); fatal != nil {
		s.fail(fatal)
	}
	if err == nil {
		err = errHandedOver
	}
	t.end(err)
	if !s.sole {
		s.config.Logger.Info("this server is not the writer", zap.NamedError("cause", context.Cause(t.ctx)))
	}
	s.setTerm(nil)
	return t
}

// takeOver makes an elected server the leader. The order of its steps is what keeps reads from being stale.
// The record comes before the fence, so while a leader's record is the newest, no later leader has appended.
// The catch-up comes before the record, so a server cannot fence off a rival whose record is newer than its own.
func (t *Term) takeOver() error {
	s := t.shard
	err := s.replica.catchUp(t.ctx)
	if !s.sole && errors.Is(err, projections.ErrUnread) {
		s.elector.StepDown() // another server's views may be current already
		return fmt.Errorf("%w: %w", errUnconfirmed, err)
	}
	if err != nil {
		return err
	}
	err = t.retryWithMajority(func(ctx context.Context) (err error) {
		t.record, err = s.elector.RecordLeadership(ctx)
		return err
	})
	if err != nil {
		return err
	}
	t.epoch, err = s.replica.fence(t.ctx, t)
	return err
}

// fatal returns the error that ends a term if it must stop the server too, and nil if an election or a partition explains it.
func (t *Term) fatal(err error) error {
	switch {
	case err == nil, waits.IsClosed(t.ctx.Done()):
		return nil
	case t.shard.sole:
		return err
	case errors.Is(err, events.ErrInDoubt), errors.Is(err, events.ErrFenced), errors.Is(err, errUnconfirmed):
		return nil
	case errors.Is(err, events.ErrBehind):
		// NATS elects only a copy that has all that was ever committed, so this one has lost some.
		return fmt.Errorf("%w: %w", events.ErrDamaged, err)
	}
	return err
}

// retryWithMajority repeats a request about the leadership record, for at most Timeouts.LogRetries. The records'
// stream has elections of its own, during which NATS drops requests. So the first try gets little time,
// and each that times out gives the next one more.
func (t *Term) retryWithMajority(request func(context.Context) error) error {
	limits := t.shard.config.Timeouts
	ctx, cancel := context.WithTimeout(t.ctx, limits.LogRetries)
	defer cancel()
	for timeout := limits.Election / 4; ; {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := request(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if errors.Is(err, context.DeadlineExceeded) {
			timeout = min(2*timeout, limits.LogRequest)
		}
		if errors.Is(err, events.ErrSuperseded) || waits.Sleep(ctx, retryDelay) != nil {
			return fmt.Errorf("%w: %w", errUnconfirmed, err)
		}
	}
}

// Epoch is that of the term's commits.
func (t *Term) Epoch() uint64 { return t.epoch }

// Context ends with the term.
func (t *Term) Context() context.Context { return t.ctx }

// Depose ends the term because another server leads.
func (t *Term) Depose() { t.end(errDeposed) }

// Share sends the followers a commit that the log holds. Their own copies of the log learn that it is
// committed only with the next append, so without this their views would lag by one commit.
func (t *Term) Share(commit events.Sealed) { t.shard.elector.Broadcast(commit) }

// Open announces that the log holds what callers expect to find, such as the default tenant.
// No server is ready before some leader has called it.
func (t *Term) Open() {
	t.open.Store(true)
	t.shard.announce()
}

// IsOpen reports whether Open was called.
func (t *Term) IsOpen() bool { return t.open.Load() }

func (s *Shard) currentTerm() *Term {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term
}

// setTerm announces that a term has begun and starts its tasks, or with nil announces that it has ended.
func (s *Shard) setTerm(t *Term) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term = t
	s.elector.Announce(t)
	if t == nil {
		return
	}
	if !waits.IsClosed(s.firstTerm) {
		close(s.firstTerm)
	}
	for _, task := range s.tasks {
		t.start(task)
	}
}

// announce holds the mutex so that a term which has just ended cannot be announced after its end.
func (s *Shard) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.elector.Announce(s.term)
}
