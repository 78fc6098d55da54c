package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrBehind means that this server's copy of the log does not have a commit yet.
var ErrBehind = errors.New("this server's copy of the log is behind")

const (
	replicaPoll  = 5 * time.Millisecond
	probeTimeout = 200 * time.Millisecond
)

// Replication is set in a cluster, where each server has a copy of the log and reads only that.
type Replication struct {
	Copies int
	// End returns the last sequence in this server's copy.
	End func() uint64
}

func (l *Log) replicated() bool { return l.replication.Copies > 1 }

// join makes the stream if the cluster has none. It cannot check this server's copy, which may still be catching up.
func (l *Log) join(ctx context.Context, reached Head) error {
	l.highestSeen.Store(reached.Sequence)
	asking, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	_, err := l.js.Stream(asking, l.names.Stream)
	switch {
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return err
	case reached.Sequence > 0:
		return fmt.Errorf("%w: the cluster has no log, but this server has seen %d commits of one", ErrDamaged, reached.Sequence)
	}
	return l.create(ctx)
}

// awaitReplica returns once this server's copy has a commit, and answers reads.
func (l *Log) awaitReplica(ctx context.Context, sequence uint64) error {
	if !l.replicated() || sequence <= l.readable.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	for {
		end := l.replication.End()
		if end >= sequence && (l.readable.Load() > 0 || l.servesReads(ctx)) {
			l.readable.Store(end)
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: it ends at commit %d, and commit %d is needed: %w", ErrBehind, end, sequence, ctx.Err())
		case <-time.After(replicaPoll):
		}
	}
}

// servesReads is false for some seconds after a start, until NATS finds the copy nearly
// current. A read that comes before then is dropped without an answer.
func (l *Log) servesReads(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := l.conn.RequestWithContext(ctx, l.names.DirectGet(), []byte(`{"last_by_subj":"none"}`))
	return err == nil
}

// replicaEnd returns the end of this server's copy, once that has every commit which the server has ever seen.
func (l *Log) replicaEnd(ctx context.Context) (uint64, error) {
	if err := l.awaitReplica(ctx, l.highestSeen.Load()); err != nil {
		return 0, err
	}
	return l.replication.End(), nil
}

// ReplicaLag is how many commits this server has seen that its copy lacks.
func (l *Log) ReplicaLag() uint64 {
	if !l.replicated() {
		return 0
	}
	known := l.highestSeen.Load()
	return known - min(known, l.replication.End())
}
