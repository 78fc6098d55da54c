package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

var (
	errDeposed     = errors.New("NATS has elected another server, or this one has lost its majority")
	errUnconfirmed = errors.New("no majority confirms the writer")
	errHandedOver  = errors.New("the server is handing over")
)

// Term is this server's time as the writer. It implements commands.Peers.
type Term struct {
	member *Member
	epoch  uint64
	// lasting ends with the term, by end.
	lasting  context.Context
	end      context.CancelCauseFunc
	claim    events.Claim
	confirms rounds
	opened   atomic.Bool
}

// lead returns when the term is over, with a function that waits for its duties and returns what must stop the server.
func (m *Member) lead(ctx context.Context, duties Duties) (windDown func() error) {
	t := &Term{member: m}
	t.lasting, t.end = context.WithCancelCause(ctx)
	t.confirms.run = t.confirm
	go t.watchElection()
	dutiesEnded := make(chan error, 1)
	err := t.takeOver()
	if err == nil {
		m.config.Logger.Info("this server is the writer", zap.Uint64("epoch", t.epoch))
		m.term.Store(t)
		m.announce()
		go func() {
			err := duties(t.lasting, t)
			if t.lasting.Err() != nil || apierr.Code(err) == v1.Error_UNAVAILABLE {
				err = nil // the next writer does them
			}
			t.end(errors.New("its duties have ended"))
			dutiesEnded <- err
		}()
		err = m.config.Writer.Lead(t.lasting, m.retiring)
	} else {
		close(dutiesEnded)
	}
	fatal := t.fatal(err)
	if err == nil {
		err = errHandedOver
	}
	t.end(err)
	m.config.Logger.Info("this server is not the writer", zap.NamedError("cause", context.Cause(t.lasting)))
	m.term.Store(nil)
	m.announce()
	return func() error { return errors.Join(fatal, <-dutiesEnded) }
}

// fatal returns nil for what an election or a partition explains.
func (t *Term) fatal(err error) error {
	switch {
	case err == nil, waits.IsClosed(t.lasting.Done()):
		return nil
	case errors.Is(err, events.ErrInDoubt), errors.Is(err, events.ErrFenced), errors.Is(err, errUnconfirmed):
		return nil
	case errors.Is(err, events.ErrBehind):
		// An elected copy has all that was ever committed.
		return fmt.Errorf("%w: %w", events.ErrDamaged, err)
	}
	return err
}

func (t *Term) watchElection() {
	for waits.Sleep(t.lasting, electionPoll) == nil {
		if !t.member.config.LeadsLog() {
			t.end(errDeposed)
		}
	}
}

func (t *Term) takeOver() error {
	config := t.member.config
	end, err := config.Log.End(t.lasting)
	if err == nil {
		err = t.catchUp(end)
	}
	if err != nil {
		return err
	}
	err = t.persist(func(ctx context.Context) (err error) {
		t.claim, err = config.Log.Claim(ctx, config.Own.Name)
		return err
	})
	if err == nil {
		err = config.Writer.TakeOver(t.lasting, t)
	}
	t.epoch = config.Store.Head().Epoch
	return err
}

func (t *Term) catchUp(end uint64) error {
	err := t.member.config.Store.Follow(t.lasting, end, nil)
	if errors.Is(err, projections.ErrUnread) {
		_ = t.member.config.YieldLog() // to a server that may not need to read
		return fmt.Errorf("%w: %w", errUnconfirmed, err)
	}
	return err
}

// persist outlasts an election for the claims' stream.
func (t *Term) persist(try func(context.Context) error) error {
	config := t.member.config
	ctx, cancel := context.WithTimeout(t.lasting, config.LogPatience)
	defer cancel()
	for timeout := config.ElectionTimeout / 4; ; timeout = min(2*timeout, config.LogTimeout) {
		trying, cancel := context.WithTimeout(ctx, timeout)
		err := try(trying)
		cancel()
		if err == nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			timeout /= 2
		}
		if errors.Is(err, events.ErrOutclaimed) || waits.Sleep(ctx, retryDelay) != nil {
			return fmt.Errorf("%w: %w", errUnconfirmed, err)
		}
	}
}

// confirm ends the term if it fails.
func (t *Term) confirm() (uint64, error) {
	begun := t.member.config.Writer.Begun()
	err := t.persist(t.claim.Confirm)
	if err != nil {
		t.end(err)
	}
	return begun, err
}

// Confirm returns nil if no other writer had begun at some moment after the call.
func (t *Term) Confirm(ctx context.Context) error {
	_, err := t.confirms.join(ctx)
	return err
}

// Share sends a commit to the followers. Their own copies hear that it counts only with the next.
func (t *Term) Share(commit events.Sealed) { t.member.share(commit.GetSequence(), commit.Frame()) }

// Open tells the servers that wait to be ready that all which callers count on is in the log.
func (t *Term) Open() {
	t.opened.Store(true)
	t.member.announce()
}
