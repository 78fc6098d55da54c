package commands

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// errWriterChanged is for a command that was never decided, so that another writer may be given it.
var errWriterChanged = apierr.New(v1.Error_UNAVAILABLE, "the writer has changed, and this command was not applied; send it again")

// Peers is what a writer needs of the other servers during its term.
type Peers interface {
	// Confirm returns nil if no other writer had begun at some moment after the call.
	Confirm(context.Context) error
	// Share tells them of a commit that the log holds.
	Share(events.Sealed)
}

type noPeers struct{}

func (noPeers) Confirm(context.Context) error { return nil }
func (noPeers) Share(events.Sealed)           {}

// TakeOver begins a term. It appends an empty commit of the next epoch, so that any earlier
// writer's next append fails. The views must have caught up with the log.
func (w *Writer) TakeOver(ctx context.Context, peers Peers) error {
	head := w.config.Store.Head()
	w.peers = peers
	w.logID = cmp.Or(head.LogID, uuid.NewString())
	w.epoch = head.Epoch + 1
	w.waitlist = newWaitlist(w.config.TicketTTL)
	w.replier = newReplier(w.config.Store, w.finish)
	w.uptime.beginOutage()
	b := w.newBatch()
	defer b.txn.Discard()
	if err := w.commit(ctx, b); err != nil {
		return fmt.Errorf("take over the log: %w", err)
	}
	return nil
}

// Lead serves commands after a TakeOver, until ctx ends or stepDown is closed. The latter lets
// the commit under way finish. What is queued stays, for the next writer.
func (w *Writer) Lead(ctx context.Context, stepDown <-chan struct{}) error {
	go w.replier.run(ctx)
	defer w.replier.stop()
	defer func() {
		for _, c := range w.waitlist.all() {
			c.entry = nil
			w.requeue(c)
		}
	}()
	timer := time.NewTimer(0)
	for {
		first, leading := w.awaitCommand(ctx, stepDown, timer)
		if !leading {
			return nil
		}
		if first != nil {
			if err := w.serve(ctx, first); err != nil {
				return err
			}
		}
		if err := w.stepClock(ctx); err != nil {
			return err
		}
	}
}

// awaitCommand returns the first command of the next batch, or nil if a heartbeat or a sweep of the waitlist is due
// before one comes. It reports false once the term is over, or the queue closed and empty.
func (w *Writer) awaitCommand(ctx context.Context, stepDown <-chan struct{}, timer *time.Timer) (_ *command, leading bool) {
	if ctx.Err() != nil || waits.IsClosed(stepDown) {
		return nil, false
	}
	if c := w.waitlist.next(); c != nil {
		return c, true
	}
	timer.Reset(min(w.waitlist.untilSweep(), w.uptime.heartbeatInterval()))
	select {
	case c := <-w.queue.commands:
		return c, c != nil
	case <-timer.C:
		w.uptime.heartbeat(w.config.Store.Now())
		return nil, true
	case <-stepDown:
	case <-ctx.Done():
	}
	return nil, false
}

// requeue puts a command that has had no effect back in the queue, for the next writer.
func (w *Writer) requeue(c *command) {
	switch {
	case c.rejected:
		w.finish(c, c.result)
	case c.epoch != 0:
		w.finish(c, result{err: errWriterChanged})
	default:
		c.result, c.repeated = result{}, false
		c.queued = time.Now()
		if err := w.queue.readmit(c); err != nil {
			w.finish(c, result{err: err})
		}
	}
}

// LastAttempted is the last commit that this server has tried to append. No server's views are beyond it during its term.
func (w *Writer) LastAttempted() uint64 { return w.attempted.Load() }
