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

// errUntaken is for a command that was never decided, so that another writer may be given it.
var errUntaken = apierr.New(v1.Error_UNAVAILABLE, "the writer has changed, and this command was not applied; send it again")

// Peers is what a writer in a cluster needs of the other servers during its term.
type Peers interface {
	// Confirm returns nil if no other writer had begun at some moment after the call.
	Confirm(context.Context) error
	// Share tells them of a commit that the log holds.
	Share(events.Sealed)
}

// alone is the peers of a server that has none.
type alone struct{}

func (alone) Confirm(context.Context) error { return nil }
func (alone) Share(events.Sealed)           {}

// TakeOver appends an empty commit of the next epoch, which any earlier writer's next
// append then fails against. The views must have caught up with the log.
func (w *Writer) TakeOver(ctx context.Context, peers Peers) error {
	head := w.config.Store.Head()
	w.peers, w.logID, w.epoch = peers, cmp.Or(head.LogID, uuid.NewString()), head.Epoch+1
	w.waitlist, w.replier = newWaitlist(w.config.TicketTTL), newReplier(w.config.Store, w.finish)
	w.uptime.shut()
	b := w.newBatch()
	defer b.txn.Discard()
	if err := w.store(ctx, b); err != nil {
		return fmt.Errorf("take over the log: %w", err)
	}
	return nil
}

// Lead serves commands after a TakeOver, until ctx ends or enough is closed. The latter lets
// the commit under way finish. What is queued stays, for the next writer.
func (w *Writer) Lead(ctx context.Context, enough <-chan struct{}) error {
	go w.replier.run(ctx)
	defer w.replier.stop()
	defer func() {
		for _, c := range w.waitlist.all() {
			c.place = nil
			w.passOn(c)
		}
	}()
	alarm := time.NewTimer(0)
	for {
		first, goOn := w.first(ctx, enough, alarm)
		if !goOn {
			return nil
		}
		var err error
		if first != nil {
			err = w.serve(ctx, first)
		}
		if err == nil {
			err = w.stepClock(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// first waits for a command to decide, and returns nil if the alarm comes before one.
// It reports false once the term is over, or the queue closed and empty.
func (w *Writer) first(ctx context.Context, enough <-chan struct{}, alarm *time.Timer) (_ *command, goOn bool) {
	if ctx.Err() != nil || waits.IsClosed(enough) {
		return nil, false
	}
	if c := w.waitlist.next(); c != nil {
		return c, true
	}
	alarm.Reset(min(w.waitlist.untilDue(), w.uptime.pulse()))
	select {
	case c := <-w.queue.commands:
		return c, c != nil
	case <-alarm.C:
		w.uptime.beat(w.config.Store.Now())
		return nil, true
	case <-enough:
	case <-ctx.Done():
	}
	return nil, false
}

// passOn queues a command that has had no effect again, for the next writer.
func (w *Writer) passOn(c *command) {
	if c.dismissed {
		w.finish(c, c.result)
		return
	}
	err := errUntaken
	if c.result, c.repeated, c.queued = (result{}), false, time.Now(); c.epoch == 0 {
		err = w.queue.again(c)
	}
	if err != nil {
		w.finish(c, result{err: err})
	}
}

// Begun is the last commit that this server has tried to append. No server's views are beyond it during its term.
func (w *Writer) Begun() uint64 { return w.begun.Load() }

// Close refuses the commands that are queued, and all later ones. Neither Lead nor Forward may be running.
func (w *Writer) Close() {
	w.queue.close()
	w.refuseQueued(errStopping)
}
