package events

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

// Bounds on one read from the stream.
const (
	fetchCommits = 1024
	fetchBytes   = 1 << 20
)

// listTimeouts is how many time-outs a listing of the archive may take, since it is many requests.
const listTimeouts = 6

// Read returns one commit, from the stream or the archive, checked against its own hash.
func (l *Log) Read(ctx context.Context, sequence uint64) (Sealed, error) {
	commits, err := l.fetchStreamOrArchive(ctx, sequence, 1)
	if err != nil {
		return Sealed{}, err
	}
	return commits[0], nil
}

// Replay calls visit with each commit after the head, up to sequence end, and
// returns where it got to. JetStream passes over a record that fails its
// checksum, so every commit is checked against the one before: a gap or a change
// is ErrDamaged.
func (l *Log) Replay(ctx context.Context, head Head, end uint64, visit func(Sealed) error) (Head, error) {
	for head.Sequence < end {
		commits, err := l.fetchStreamOrArchive(ctx, head.Sequence+1, end-head.Sequence)
		if err != nil {
			return head, err
		}
		for _, commit := range commits {
			if err := head.checkNext(commit); err != nil {
				return head, err
			}
			if err := visit(commit); err != nil {
				return head, err
			}
			head = commit.Head()
		}
	}
	return head, nil
}

// fetchStreamOrArchive returns from one to count consecutive commits. A commit is in the archive before
// it leaves the stream, so if the stream lacks it, a new listing of the archive has it.
func (l *Log) fetchStreamOrArchive(ctx context.Context, first, count uint64) ([]Sealed, error) {
	commits, listed, archiveErr := l.fetchArchived(ctx, first, count)
	if listed && archiveErr == nil {
		return commits, nil
	}
	commits, err := l.fetch(ctx, first, min(count, fetchCommits))
	switch {
	case err == nil || ctx.Err() != nil || errors.Is(err, ErrTooNew):
		return commits, err
	case listed && !errors.Is(archiveErr, ErrDamaged):
		return nil, archiveErr
	}
	listing, cancel := context.WithTimeout(ctx, listTimeouts*l.timeout)
	defer cancel()
	if _, err := l.archive.list(listing); err != nil {
		return nil, fmt.Errorf("read commit %d: %w", first, err)
	}
	if commits, listed, archiveErr = l.fetchArchived(ctx, first, count); listed {
		return commits, archiveErr
	}
	return nil, err
}

func (l *Log) fetchArchived(ctx context.Context, first, count uint64) (_ []Sealed, listed bool, _ error) {
	s, listed := l.archive.find(first)
	if !listed {
		return nil, false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	commits, err := l.archive.fetch(ctx, s, first, count)
	return commits, true, err
}

// fetch returns from one to count consecutive commits of the stream. It uses JetStream's
// batched direct get, which needs no consumer and marks the end of its answer.
func (l *Log) fetch(ctx context.Context, first, count uint64) ([]Sealed, error) {
	if err := l.awaitReplica(ctx, first); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	inbox, err := l.conn.SubscribeSync(l.conn.NewInbox())
	if err != nil {
		return nil, fmt.Errorf("read commit %d: %w", first, err)
	}
	defer func() { _ = inbox.Unsubscribe() }() // fails only on a closed connection
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, first, count, fetchBytes)
	if err := l.conn.PublishRequest(l.names.DirectGet(), inbox.Subject, request); err != nil {
		return nil, fmt.Errorf("read commit %d: %w", first, err)
	}
	var commits []Sealed
	for sequence := first; ; sequence++ {
		message, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			return nil, fmt.Errorf("read commit %d: %w", sequence, err)
		}
		const endOfBatch, notFound = "204", "404"
		status := message.Header.Get("Status")
		switch {
		case status == endOfBatch && len(commits) > 0:
			return commits, nil
		case status != "" && status != notFound:
			return nil, fmt.Errorf("read commit %d: JetStream answered %s %s", sequence, status, message.Header.Get("Description"))
		case message.Header.Get(nats.JSSequence) != strconv.FormatUint(sequence, 10):
			return nil, missing(sequence)
		}
		commit, err := unseal(sequence, message.Data)
		if err != nil {
			return nil, err
		}
		commits = append(commits, commit)
	}
}
