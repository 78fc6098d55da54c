// Package commands is the way in for every change: the doors that take commands,
// and the one writer that decides them and appends their events to the log.
//
// Of this folder, only package client is public API.
package commands

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Log is what the writer needs of the log. *events.Log documents the method, and package memlog has it for tests.
type Log interface {
	Append(context.Context, events.Sealed) error
}

// Config is what a writer works with.
type Config struct {
	Log Log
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
	Stall time.Duration
	// Room returns an error if the disk has none for new work or, without newWork, for anything. It may be nil.
	Room func(newWork bool) error
	// ShortOfRoom reports whether the snapshot store is on the server's disk, and has less than the wanted bytes before that is low. It may be nil.
	ShortOfRoom func(wantedBytes uint64) (leftBytes uint64, short bool)
	Logger      *zap.Logger
	Metrics     prometheus.Registerer
}

// Writer decides commands one after another, and makes many durable with one fsync.
type Writer struct {
	config  Config
	queue   *queue
	metrics *metrics
	rates   rates
	uptime  uptime
	begun   atomic.Uint64
	// last is the size of the last commit, and the time that it took to be durable.
	last struct {
		commands int
		took     time.Duration
	}

	// These are made anew for each term.
	peers    Peers
	logID    string
	epoch    uint64
	replier  *replier
	waitlist *waitlist
}

const resendDelay = 100 * time.Millisecond

var (
	errInDoubt  = apierr.New(v1.Error_UNAVAILABLE, "the log is not answering, so the outcome is unknown; retry with the same command id")
	errStopping = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down; retry with the same command id")
)

// New returns a writer that only queues commands, until TakeOver and Lead, or a Forwarder.
func New(config Config) *Writer {
	w := &Writer{config: config, queue: newQueue(config.QueueLength)}
	w.metrics = newMetrics(config.Metrics, w.queue)
	w.uptime.stall = config.Stall
	w.rates.store, w.rates.paid = config.Store, map[string]time.Time{}
	return w
}

// NewWriter returns the writer of a server that has no peers, once it has taken over the log.
func NewWriter(ctx context.Context, config Config) (*Writer, error) {
	w := New(config)
	return w, w.TakeOver(ctx, alone{})
}

// Run serves commands until ctx ends, and then answers those that it has taken.
// An error means that the server must stop.
func (w *Writer) Run(ctx context.Context) error {
	defer w.Close()
	defer context.AfterFunc(ctx, w.queue.close)()
	// A commit that has begun is finished, shutdown or not.
	return w.Lead(context.WithoutCancel(ctx), nil)
}

// serve makes one commit of a command and of those that queue up behind it.
func (w *Writer) serve(ctx context.Context, first *command) error {
	b := w.newBatch()
	defer func() { b.txn.Discard() }()
	began, share := time.Now(), (w.last.commands+len(w.queue.commands))/2
	for next := first; next != nil; next = w.follower() {
		b = w.decide(ctx, b, next)
		// With every caller in one batch, the doors would be idle while it is decided, and the writer while it is answered.
		if b.full() || len(b.commands) > max(share, minSplitBatch) && time.Since(began) > w.last.took {
			break
		}
	}
	err := b.addVerdicts(w.config.Registry)
	if err == nil && len(b.commit.GetEvents())+len(b.commit.GetReceipts()) > 0 {
		err = w.store(ctx, b)
	} else if err == nil && len(b.commands) > 0 {
		err = w.confirm(ctx, b)
	}
	if err != nil {
		w.abandon(b)
		return err
	}
	// Refusals wait for the commit too, since they may rest on its events.
	w.replier.send(b.commands, b.txn.Applied())
	return nil
}

// confirm stands in for a commit: a refusal or a no-op is true only if the views were the newest.
func (w *Writer) confirm(ctx context.Context, b *batch) error {
	err := w.peers.Confirm(ctx)
	if err != nil {
		for _, c := range b.commands {
			w.passOn(c)
		}
		b.commands = nil
	}
	return err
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
	if c.epoch != 0 && c.epoch != w.epoch {
		w.finish(c, result{err: errUntaken})
		return b
	}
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
	state := w.config.Store.Clock().Read()
	now := state.Time.Truncate(time.Microsecond)
	// A server that has just stopped following may have been set back by the last writer's report.
	if last := w.config.Store.Head().Time; now.Before(last) {
		now = last
	}
	return &batch{
		txn: w.config.Store.Begin(),
		now: now, skew: state.Skew(), since: w.uptime.beat(now), waitlist: w.waitlist, room: w.config.Room, shortOfRoom: w.config.ShortOfRoom,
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
	w.begun.Store(sealed.GetSequence())
	if err = w.appendWarming(ctx, b, sealed); errors.Is(err, events.ErrInDoubt) && ctx.Err() == nil {
		w.config.Logger.Warn("sending a commit again", zap.Uint64("sequence", sealed.GetSequence()), zap.Error(err))
		w.abandon(b)
		err = w.settle(ctx, sealed)
	}
	if err != nil {
		return fmt.Errorf("append commit %d: %w", sealed.GetSequence(), err)
	}
	w.peers.Share(sealed)
	w.last.commands, w.last.took = len(b.commands), time.Since(began)
	w.metrics.committed(sealed, w.last.took)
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
