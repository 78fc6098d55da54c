package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/events/blob"
)

// The stream and the subject of the default log.
const (
	Stream  = "ROOST_LOG"
	Subject = "roost.log"
)

// Names say where a log is in JetStream, in an account that no token reaches. They are part of the stored data.
type Names struct {
	Stream, Subject string
	// These are for a cluster's leadership records.
	LeadershipStream, RecordSubject, ConfirmSubject string
}

// DefaultNames returns those of a server's one log.
func DefaultNames() Names {
	return Names{
		Stream: Stream, Subject: Subject,
		LeadershipStream: "ROOST_CLAIM", RecordSubject: "roost.claim.made", ConfirmSubject: "roost.claim.confirmed",
	}
}

// DirectGet is the subject on which the log is read. In a cluster it must not pass between servers, or
// any copy might answer: one that lags, or one on a server that has just died.
func (n Names) DirectGet() string { return "$JS.API.DIRECT.GET." + n.Stream }

var (
	// ErrInDoubt means that a commit may or may not be stored. Append it again.
	ErrInDoubt = errors.New("the log did not confirm the commit")
	// ErrFenced means that another writer has appended at the commit's sequence.
	ErrFenced = errors.New("another writer has appended to the log")
)

// Config says how to open a log.
type Config struct {
	// Conn is in the log's account, on a server that syncs before it acknowledges.
	Conn *nats.Conn
	// Names may be zero, for the default ones.
	Names Names
	// HighWaterPath is the file of the high-water mark, which remembers outside the stream how far the log reached.
	HighWaterPath string
	// Archive is the snapshot store, or nil for a log that is all in its stream.
	Archive blob.Store
	// Timeout bounds each request to JetStream.
	Timeout     time.Duration
	Replication Replication
}

// Log is the stream of commits. Reads may run beside each other and beside the one writer.
type Log struct {
	conn      *nats.Conn
	js        jetstream.JetStream
	names     Names
	highWater *highWater
	archive   *archive
	timeout   time.Duration

	replication Replication
	// highestSeen is the last commit that this server has seen, and readable the last that its copy is known to have.
	highestSeen, readable atomic.Uint64
}

// Open opens the log, or makes it. It returns ErrDamaged if the log has lost its end.
func Open(ctx context.Context, config Config) (*Log, error) {
	js, err := jetstream.New(config.Conn)
	if err != nil {
		return nil, err
	}
	mark, reached, err := openHighWater(config.HighWaterPath)
	if err != nil {
		return nil, err
	}
	log := &Log{
		conn: config.Conn, js: js, names: cmp.Or(config.Names, DefaultNames()), highWater: mark,
		archive: newArchive(config.Archive), timeout: config.Timeout, replication: config.Replication,
	}
	if err := log.prepare(ctx, reached); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// prepare makes the stream if there is none yet, and checks a single server's against its high-water mark.
func (l *Log) prepare(ctx context.Context, reached Head) error {
	if l.replicated() {
		return l.join(ctx, reached)
	}
	end, err := l.End(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound) && reached.Sequence == 0:
		return l.create(ctx)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("%w: its stream is gone or unreadable, but %d commits were acknowledged", ErrDamaged, reached.Sequence)
	case err != nil:
		return err
	case end < reached.Sequence:
		return fmt.Errorf("%w: it ends at commit %d, but commit %d was acknowledged", ErrDamaged, end, reached.Sequence)
	}
	if held, err := l.Holds(ctx, reached); err != nil || held {
		return err
	}
	return damaged(reached.Sequence, "is not the one that was acknowledged")
}

func (l *Log) create(ctx context.Context) error {
	first, err := l.firstSequence(ctx)
	if err != nil {
		if _, absent := l.stream(ctx); !errors.Is(absent, jetstream.ErrStreamNotFound) {
			return absent // another server of the cluster was quicker
		}
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	_, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:        l.names.Stream,
		Subjects:    []string{l.names.Subject},
		Storage:     jetstream.FileStorage,
		Discard:     jetstream.DiscardNew,
		DenyDelete:  true,
		FirstSeq:    first,
		AllowDirect: true,
		Replicas:    l.replication.Copies,
	})
	if err != nil {
		return fmt.Errorf("create the log: %w", err)
	}
	return nil
}

// Close releases the log, but not its connection.
func (l *Log) Close() error { return l.highWater.close() }

// End returns the sequence of the last commit.
func (l *Log) End(ctx context.Context) (uint64, error) {
	if l.replicated() {
		return l.replicaEnd(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, l.names.Stream)
	if err != nil {
		return 0, fmt.Errorf("find the end of the log: %w", err)
	}
	return stream.CachedInfo().State.LastSeq, nil
}

// Holds reports whether the commit at the head's sequence has the head's hash.
func (l *Log) Holds(ctx context.Context, head Head) (bool, error) {
	if head.Sequence == 0 {
		return true, nil
	}
	stored, err := l.Read(ctx, head.Sequence)
	return err == nil && stored.hash == head.Hash, err
}

// Append stores a commit and returns once it is on disk. It is safe to repeat
// with the same commit, which is how to resolve ErrInDoubt. Other errors, such as
// ErrFenced, end the writer.
func (l *Log) Append(ctx context.Context, commit Sealed) error {
	publishing, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	// No Nats-Msg-Id or expected message id: a mismatch stops a replicated stream for good.
	_, err := l.js.Publish(publishing, l.names.Subject, commit.frame,
		jetstream.WithExpectLastSequence(commit.GetSequence()-1), jetstream.WithRetryAttempts(0))
	if isWrongLastSequence(err) {
		// The commit that is there may be this one, from an earlier try.
		var ours bool
		ours, err = l.Holds(ctx, commit.Head())
		if err == nil && !ours {
			return ErrFenced
		}
	}
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrTooNew) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	}
	return l.AdvanceHighWater(commit.Head())
}

// isWrongLastSequence reports whether JetStream refused a publish because the stream does not end where it expected.
func isWrongLastSequence(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence
}
