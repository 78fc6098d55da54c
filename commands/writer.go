// Package commands is the writer: the one goroutine that decides commands and appends their events to the log.
//
// A command is checked in its caller's goroutine (submit.go, command.go), waits in the queue (queue.go), is decided
// in a batch (writer.go, batch.go), becomes durable (append.go) and is answered (replier.go). A server that is not
// the leader forwards its queue instead (forward.go). All that the writer knows of kinds is in its Registry.
//
// Of this folder, only package client is public API.
package commands

import (
	"context"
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
	// ResendTimeout is for how long a commit that the log did not confirm is sent again.
	ResendTimeout time.Duration
	// TicketTTL is how long a caller who was refused keeps its position in a wait queue.
	TicketTTL time.Duration
	// StallLimit is how long the writer must stand still for that to count as an outage.
	StallLimit time.Duration
	// CheckDisk returns an error if the disk is too full for new work or, without newWork, for anything. It may be nil.
	CheckDisk func(newWork bool) error
	// DiskShortfall reports whether the snapshot store is on the server's disk, and writing the wanted bytes
	// would leave that disk low. It may be nil.
	DiskShortfall func(wantedBytes uint64) (leftBytes uint64, short bool)
	Logger        *zap.Logger
	Metrics       prometheus.Registerer
}

// Writer decides commands one after another, and makes many durable with one fsync.
type Writer struct {
	config  Config
	queue   *queue
	metrics *metrics
	rates   rateLimiter
	uptime  uptime
	// attempted is the sequence of the last commit that was sent to the log.
	attempted atomic.Uint64
	// lastCommit is how many commands the last commit had, and how long it took to become durable.
	lastCommit struct {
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

// ErrStopping answers a command that comes during a shutdown.
var ErrStopping = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down; retry with the same command id")

// New returns a writer that only queues commands, until TakeOver and Lead, or a Forwarder, serve them.
func New(config Config) *Writer {
	queue := newQueue(config.QueueLength)
	return &Writer{
		config:  config,
		queue:   queue,
		metrics: newMetrics(config.Metrics, queue),
		rates:   rateLimiter{store: config.Store, paidUntil: map[string]time.Time{}},
		uptime:  uptime{stallLimit: config.StallLimit},
	}
}

// NewWriter returns a writer without peers that has taken over the log, ready for Run. It is for
// tests of what lies above the writer; a server begins its terms through package shard.
func NewWriter(ctx context.Context, config Config) (*Writer, error) {
	w := New(config)
	return w, w.TakeOver(ctx, noPeers{})
}

// Run serves commands until ctx ends, and then answers those that it has taken.
// An error means that the server must stop.
func (w *Writer) Run(ctx context.Context) error {
	defer w.Close()
	defer context.AfterFunc(ctx, w.queue.close)()
	// A commit that has begun is finished, shutdown or not.
	return w.Lead(context.WithoutCancel(ctx), nil)
}

// Close refuses the commands that are queued, and all later ones. Neither Lead nor a Forwarder may be running.
func (w *Writer) Close() {
	w.queue.close()
	w.refuseQueued(ErrStopping)
}

// serve makes one commit of a command and of those that queue up behind it.
func (w *Writer) serve(ctx context.Context, first *command) error {
	b := w.newBatch()
	defer func() { b.txn.Discard() }()

	// If all callers were in one batch, the endpoints would be idle while it is decided, and the writer while it is
	// answered. So a batch ends once it has half of the callers and has taken as long as the last append did.
	began := time.Now()
	half := max((w.lastCommit.commands+len(w.queue.commands))/2, minSplitBatch)
	for next := first; next != nil; next = w.nextInBatch() {
		b = w.decide(ctx, b, next)
		if b.full() || len(b.commands) > half && time.Since(began) > w.lastCommit.took {
			break
		}
	}

	if err := w.conclude(ctx, b); err != nil {
		w.abandon(b)
		return err
	}
	// Refusals wait for the commit too, since they may rest on its events.
	w.replier.send(b.commands, b.txn.Applied())
	return nil
}

// conclude makes the results of a batch final.
func (w *Writer) conclude(ctx context.Context, b *batch) error {
	if err := b.refreshDirty(); err != nil {
		return err
	}
	switch {
	case len(b.commit.GetEvents())+len(b.commit.GetReceipts()) > 0:
		return w.commit(ctx, b)
	case len(b.commands) > 0:
		return w.confirmLeadership(ctx, b)
	default:
		return nil
	}
}

// confirmLeadership is for a batch with nothing to append. Its refusals and no-ops are true only if no
// other writer has begun, which an append would have shown.
func (w *Writer) confirmLeadership(ctx context.Context, b *batch) error {
	err := w.peers.Confirm(ctx)
	if err != nil {
		for _, c := range b.commands {
			w.requeue(c)
		}
		b.commands = nil
	}
	return err
}

// nextInBatch returns a command to join the batch, or nil. Before it gives up it lets the endpoints run: a commit
// costs as much as ten commands, so on a busy machine fuller ones pay, and on a quiet one this takes no time.
func (w *Writer) nextInBatch() *command {
	if next := w.waitlist.next(); next != nil {
		return next
	}
	if next := w.queue.poll(); next != nil {
		return next
	}
	runtime.Gosched()
	return w.queue.poll()
}

// decide adds a command to the batch. If its events cannot be applied, which is a bug,
// it returns a new batch in which the others are decided again without them.
func (w *Writer) decide(ctx context.Context, b *batch, c *command) *batch {
	if c.epoch != 0 && c.epoch != w.epoch {
		w.finish(c, result{err: errWriterChanged})
		return b
	}
	err := b.add(ctx, c)
	if err == nil || b.txn.Err() != nil {
		return b
	}
	w.config.Logger.Error("a command's events cannot be applied",
		zap.Stringer("object", c.ref), zap.String("verb", string(c.verb)), zap.Error(err))
	c.reject(err)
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
	// A follower sets its clock by the leader's, so a new leader's may be behind the last commit.
	if last := w.config.Store.Head().Time; now.Before(last) {
		now = last
	}
	return &batch{
		registry: w.config.Registry,
		txn:      w.config.Store.Begin(),
		commit: &v1.Commit{
			LogId: w.logID, Epoch: w.epoch,
			Time: timestamppb.New(now), ReceiptsExpireTime: timestamppb.New(now.Add(w.config.ReceiptTTL)),
		},
		now:           now,
		skew:          state.Skew(),
		upSince:       w.uptime.heartbeat(now),
		waitlist:      w.waitlist,
		checkDisk:     w.config.CheckDisk,
		diskShortfall: w.config.DiskShortfall,
	}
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
	c.done(r.public())
}
