// Package commands is the way in for every change: the doors that take commands,
// and the one writer that decides them and appends their events to the log.
package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Config is what a writer works with.
type Config struct {
	Log *events.Log
	// Store must have caught up with Log.
	Store    *projections.Store
	Registry Registry
	// QueueLength is how many commands may wait for the writer.
	QueueLength int
	// ReceiptTTL is how long a command id is remembered, in log time.
	ReceiptTTL time.Duration
	// Patience is how long a commit that the log did not confirm is sent again.
	Patience time.Duration
	// TicketTTL is how long a caller who was refused keeps its place in a queue.
	TicketTTL time.Duration
	// Stall is how long the writer must stand still for that to count as an outage.
	Stall   time.Duration
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Writer decides commands one after another, and makes many durable with one fsync.
type Writer struct {
	config  Config
	logID   string
	epoch   uint64
	queue   *queue
	replier *replier
	metrics *metrics

	rates    rates
	waitlist *waitlist
	uptime   uptime
}

const resendDelay = 100 * time.Millisecond

var (
	errInDoubt  = apierr.New(v1.Error_UNAVAILABLE, "the log is not answering, so the outcome is unknown; retry with the same command id")
	errStopping = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down; retry with the same command id")
)

// NewWriter takes over the log with an empty commit of the next epoch, which any
// earlier writer's next append then fails against.
func NewWriter(ctx context.Context, config Config) (*Writer, error) {
	head := config.Store.Head()
	w := &Writer{config: config, logID: cmp.Or(head.LogID, uuid.NewString()), epoch: head.Epoch + 1, queue: newQueue(config.QueueLength)}
	w.metrics = newMetrics(config.Metrics, w.queue)
	w.waitlist, w.uptime.stall = newWaitlist(config.TicketTTL), config.Stall
	w.rates.store, w.rates.paid = config.Store, map[string]time.Time{}
	w.replier = newReplier(config.Store, w.finish)
	b := w.newBatch()
	defer b.txn.Discard()
	if err := w.store(ctx, b); err != nil {
		return nil, fmt.Errorf("take over the log: %w", err)
	}
	return w, nil
}

// Run serves commands until ctx ends, and then answers those that it has taken.
// An error means that the server must stop.
func (w *Writer) Run(ctx context.Context) error {
	// A commit that has begun is finished, shutdown or not.
	steady := context.WithoutCancel(ctx)
	go w.replier.run(steady)
	defer w.replier.stop()
	defer context.AfterFunc(ctx, w.queue.close)()
	defer func() {
		for _, c := range w.waitlist.all() {
			w.finish(c, result{err: errStopping})
		}
	}()
	alarm := time.NewTimer(0)
	for first := w.first(alarm); first != nil; first = w.first(alarm) {
		if err := w.serve(steady, first); err != nil {
			w.queue.close()
			w.refuseQueued(errStopping)
			return err
		}
	}
	return nil
}

// first waits for a command to decide. It returns nil once the queue is closed and empty.
func (w *Writer) first(alarm *time.Timer) *command {
	for {
		if c := w.waitlist.next(); c != nil {
			return c
		}
		alarm.Reset(min(w.waitlist.untilDue(), w.uptime.pulse()))
		if c, open := w.queue.take(alarm.C); c != nil || !open {
			return c
		}
		w.uptime.beat()
	}
}

// serve makes one commit of a command and of those that queue up behind it.
func (w *Writer) serve(ctx context.Context, first *command) error {
	b := w.newBatch()
	defer func() { b.txn.Discard() }()
	for next := first; next != nil; next = w.follower() {
		b = w.decide(ctx, b, next)
		if b.full() {
			break
		}
	}
	err := b.addVerdicts(w.config.Registry)
	if err == nil && len(b.commit.GetEvents())+len(b.commit.GetReceipts()) > 0 {
		err = w.store(ctx, b)
	}
	if err != nil {
		w.abandon(b)
		return err
	}
	// Refusals wait for the commit too, since they may rest on its events.
	w.replier.send(b.commands, b.txn.Applied())
	return nil
}

// follower returns a command to join the batch, or nil. Before it gives up it lets
// the doors run: a commit costs as much as ten commands, so on a busy machine
// fuller ones pay, and on a quiet one this takes no time.
func (w *Writer) follower() *command {
	if next := w.waitlist.next(); next != nil {
		return next
	}
	if next := w.queue.poll(); next != nil {
		return next
	}
	runtime.Gosched()
	return w.queue.poll()
}

// decide adds a command to the batch. If its events cannot be applied, which is a
// bug, the others are decided again without them.
func (w *Writer) decide(ctx context.Context, b *batch, c *command) *batch {
	err := b.add(ctx, c)
	if err == nil || b.txn.Err() != nil {
		return b
	}
	w.config.Logger.Error("a command's events cannot be applied", zap.Stringer("object", c.ref), zap.String("verb", string(c.verb)), zap.Error(err))
	c.dismissed, c.result = true, result{err: err}
	b.txn.Discard()
	again := w.newBatch()
	for _, earlier := range b.commands {
		again = w.decide(ctx, again, earlier)
	}
	return again
}

func (w *Writer) newBatch() *batch {
	now := time.Now().Truncate(time.Microsecond)
	if last := w.config.Store.Head().Time; now.Before(last) {
		now = last
	}
	return &batch{
		txn: w.config.Store.Begin(),
		now: now, since: w.uptime.beat(), waitlist: w.waitlist,
		commit: &v1.Commit{
			LogId: w.logID, Epoch: w.epoch,
			Time: timestamppb.New(now), ReceiptsExpireTime: timestamppb.New(now.Add(w.config.ReceiptTTL)),
		},
	}
}

// store makes a batch durable, and then visible.
func (w *Writer) store(ctx context.Context, b *batch) error {
	began := time.Now()
	sealed, err := events.Seal(w.config.Store.Head(), b.commit)
	if err != nil {
		return err
	}
	if err = w.config.Log.Append(ctx, sealed); errors.Is(err, events.ErrInDoubt) {
		w.config.Logger.Warn("sending a commit again", zap.Uint64("sequence", sealed.GetSequence()), zap.Error(err))
		w.abandon(b)
		err = w.settle(ctx, sealed)
	}
	if err != nil {
		return fmt.Errorf("append commit %d: %w", sealed.GetSequence(), err)
	}
	w.metrics.committed(sealed, time.Since(began))
	return b.txn.Commit(sealed)
}

// settle sends the same bytes until their sequence is filled. Nothing else can be
// decided meanwhile, since the first try may still land.
func (w *Writer) settle(ctx context.Context, sealed events.Sealed) error {
	w.queue.pause(errInDoubt)
	defer w.queue.pause(nil)
	w.refuseQueued(errInDoubt)
	ctx, cancel := context.WithTimeout(ctx, w.config.Patience)
	defer cancel()
	for {
		err := w.config.Log.Append(ctx, sealed)
		if !errors.Is(err, events.ErrInDoubt) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(resendDelay):
		}
	}
}

// abandon tells a batch's callers that their outcome is unknown.
func (w *Writer) abandon(b *batch) {
	for _, c := range b.commands {
		w.finish(c, result{err: errInDoubt})
	}
	b.commands = nil
}

func (w *Writer) refuseQueued(err error) {
	for c := w.queue.poll(); c != nil; c = w.queue.poll() {
		w.finish(c, result{err: err})
	}
}

// finish gives a command that the queue admitted its one answer.
func (w *Writer) finish(c *command, r result) {
	w.queue.release(c)
	w.metrics.answered(c.envelope, r.err, c.arrived)
	c.done(r)
}
