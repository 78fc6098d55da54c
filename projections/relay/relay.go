// Package relay copies the change window to the stream ROOST_CHANGES, off the
// reply path, so that each change's stream sequence is its position.
package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	// burst is how many changes are sent before one ack is awaited.
	burst = 1000
	// maxForeign bounds the search for the relay's own last message.
	maxForeign = 100
	retryDelay = 250 * time.Millisecond
	// pace is the least time between two flushes. A lone change goes out at once;
	// under load they gather, which costs the writer's cores less.
	pace = 5 * time.Millisecond
	// busyPace follows a flush of busyFlush changes or more, since each flush costs a write to every subscriber.
	busyPace  = 40 * time.Millisecond
	busyFlush = 64
)

// Config says what to copy, and where.
type Config struct {
	Store *projections.Store
	// Conn is in the account that holds the stream.
	Conn *nats.Conn
	// Keep is how many changes the stream holds.
	Keep int64
	// KeepBytes bounds the stream too. 0 means no bound.
	KeepBytes int64
	// Copies is the number of servers. With more than one, only the leader's runs a relay.
	Copies int
	// Timeout bounds each request to JetStream.
	Timeout time.Duration
	Logger  *zap.Logger
}

// Relay is the only publisher to the change stream.
type Relay struct {
	Config
	js jetstream.JetStream
	// position is the last change in the stream, and sequence the stream's end.
	// They differ only if someone else has put a message there.
	position atomic.Uint64
	sequence uint64
	// unsure is set after a failed publish, some of which may have landed.
	unsure bool
}

// Open makes the stream if it is missing and finds where it ends. Call it before
// the views catch up, so that they keep what the stream lacks.
func Open(ctx context.Context, config Config) (*Relay, error) {
	js, err := jetstream.New(config.Conn)
	if err != nil {
		return nil, err
	}
	relay := &Relay{Config: config, js: js}
	if config.Copies > 1 {
		return relay, relay.joinStream(ctx)
	}
	return relay, relay.findEnd(ctx)
}

// joinStream leaves a cluster's stream to the leader's relay, once it exists.
func (r *Relay) joinStream(ctx context.Context) error {
	_, err := r.js.Stream(ctx, subjects.ChangeStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = r.js.CreateStream(ctx, r.streamConfig())
	}
	return err
}

// Resume is Run for one term of a cluster's leader. Another server's relay may have moved the stream on.
func (r *Relay) Resume(ctx context.Context) {
	defer r.Store.Hold(math.MaxUint64)
	r.unsure = true
	r.position.Store(0)
	r.Run(ctx)
}

func (r *Relay) streamConfig() jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name: subjects.ChangeStream, Subjects: []string{subjects.ChangeRoot + ">"},
		Storage: jetstream.FileStorage, Replicas: r.Copies, MaxMsgs: r.Keep, MaxBytes: r.KeepBytes, DenyDelete: true,
	}
	if r.Copies <= 1 {
		config.PersistMode = jetstream.AsyncPersistMode // which NATS refuses for a replicated stream
	}
	return config
}

// Position is the last change that the stream is known to hold.
func (r *Relay) Position() uint64 { return r.position.Load() }

// Run copies changes until ctx ends. It retries for as long, since the window is
// the queue and has its own bound.
func (r *Relay) Run(ctx context.Context) {
	for ctx.Err() == nil {
		began, from, gap := time.Now(), r.Position(), pace
		err := r.Flush(ctx)
		if r.Position() >= from+busyFlush {
			gap = busyPace
		}
		time.Sleep(time.Until(began.Add(gap)))
		wake, retry := r.Store.Passed(r.Position()), (<-chan time.Time)(nil)
		if err != nil && ctx.Err() == nil {
			r.Logger.Warn("the change stream is behind", zap.Uint64("position", r.Position()), zap.Error(err))
			wake, retry = nil, time.After(retryDelay)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-retry:
		}
	}
}

// Flush copies every change that the views hold now. It must not run beside Run.
func (r *Relay) Flush(ctx context.Context) error {
	for end := r.Store.Head().Position; r.Position() < end; {
		if r.unsure {
			if err := r.findEnd(ctx); err != nil {
				return err
			}
			r.unsure = false
			continue
		}
		page, err := r.Store.HeldChanges(r.Position(), burst)
		if apierr.Code(err) == v1.Error_OUT_OF_RANGE {
			err = r.skipToWindow(ctx)
		} else if err == nil {
			err = r.publish(ctx, page.Changes)
		}
		if err != nil {
			r.unsure = true
			return err
		}
	}
	return nil
}

// publish asks for an ack of the last change only. Each names the sequence it
// expects, so that ack vouches for all, and a lost one leaves no gap.
func (r *Relay) publish(ctx context.Context, changes []projections.Change) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	descriptor := (*v1.Change)(nil).ProtoReflect().Descriptor()
	expected := make([]string, 1)
	message := &nats.Msg{Data: make([]byte, 0, 2048), Header: nats.Header{jetstream.ExpectedLastSeqHeader: expected}}
	for i, change := range changes {
		var err error
		if message.Data, err = codec.AppendJSON(message.Data[:0], descriptor, change.Wire); err != nil {
			return err
		}
		message.Subject, expected[0] = subjects.Change(change.Ref), strconv.FormatUint(r.sequence+uint64(i), 10)
		if i < len(changes)-1 {
			err = r.Conn.PublishMsg(message)
		} else if _, err = r.js.PublishMsg(ctx, message, jetstream.WithRetryAttempts(0)); err == nil {
			r.sequence += uint64(len(changes))
			r.position.Store(change.Position)
		}
		if err != nil {
			return fmt.Errorf("publish position %d: %w", change.Position, err)
		}
	}
	return nil
}

// skipToWindow moves a stream that was deleted, or left far behind, up to the window.
func (r *Relay) skipToWindow(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	start, err := r.Store.WindowStart()
	if err != nil {
		return err
	}
	if restored := start == r.Store.Head().RestoreFence; !restored {
		r.Logger.Error("the change stream is older than the window, so its subscribers must list again",
			zap.Uint64("from", r.Position()), zap.Uint64("to", start))
	}
	stream, err := r.js.Stream(ctx, subjects.ChangeStream)
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSequence(start+1))
	}
	if err != nil {
		return err
	}
	return r.findEnd(ctx)
}

// findEnd trusts the stream alone: it is not synced, so a crash takes its tail.
func (r *Relay) findEnd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	// Never delete and create: that would take the users' consumers with it.
	stream, err := r.js.CreateOrUpdateStream(ctx, r.streamConfig())
	if err != nil {
		return fmt.Errorf("open stream %s: %w", subjects.ChangeStream, err)
	}
	end := stream.CachedInfo().State.LastSeq
	position, err := lastPosition(ctx, stream, end)
	if err != nil {
		return fmt.Errorf("find the end of stream %s: %w", subjects.ChangeStream, err)
	}
	if position != end {
		r.Logger.Warn("another publisher has written to the change stream, so its sequences are not positions; " +
			"delete the stream to mend that")
	}
	r.sequence = end
	r.position.Store(position)
	r.Store.Hold(position)
	return nil
}

func lastPosition(ctx context.Context, stream jetstream.Stream, end uint64) (uint64, error) {
	for sequence := end; end-sequence < maxForeign; sequence-- {
		if sequence == 0 {
			return 0, nil
		}
		message, err := stream.GetMsg(ctx, sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return sequence, nil // purged
		}
		if err != nil {
			return 0, err
		}
		if change, err := codec.UnmarshalChange(message.Data); err == nil && change.GetType() != "" {
			return change.GetPosition(), nil
		}
	}
	return 0, fmt.Errorf("its last %d messages are not changes; delete the stream", maxForeign)
}
