package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/events/blob"
)

// ArchivePolicy says which commits leave the stream. The newest never does.
type ArchivePolicy struct {
	// Age is how old a commit must be. They move once they fill a segment, or the oldest is twice as old.
	Age time.Duration
	// StreamBytes is how large the stream may be. Past that its oldest commits move whatever
	// their age, until it has half as much.
	StreamBytes uint64
}

// Archive moves what the policy says to the snapshot store, and returns the last commit that the stream
// no longer has. Only the leader calls it, but a deposed one that still does can do no harm.
func (l *Log) Archive(ctx context.Context, policy ArchivePolicy, now time.Time) (uint64, error) {
	state, err := l.trim(ctx)
	if err != nil {
		return 0, err
	}
	var excess uint64
	if state.Bytes > policy.StreamBytes {
		excess = state.Bytes - policy.StreamBytes/2
	}
	for end := state.LastSeq; state.FirstSeq < end; {
		written, err := l.archiveSegment(ctx, state.FirstSeq, end-1, policy.Age, now, excess)
		if err != nil || !written {
			return state.FirstSeq - 1, err
		}
		before := state.Bytes
		if state, err = l.trim(ctx); err != nil {
			return 0, err
		}
		// Commits that were appended meanwhile may hide how much was freed. The next call then moves the rest.
		freed := before - min(before, state.Bytes)
		excess -= min(excess, freed)
		if freed == 0 {
			excess = 0
		}
	}
	return max(state.FirstSeq, 1) - 1, nil
}

var errStopReplay = errors.New("the segment needs no more commits")

// archiveSegment writes the segment that begins at first, if one is due. Excess is how many bytes must move whatever their age.
func (l *Log) archiveSegment(
	ctx context.Context, first, last uint64, age time.Duration, now time.Time, excess uint64,
) (written bool, _ error) {
	oldest, err := l.Read(ctx, first)
	if err != nil || excess == 0 && now.Sub(oldest.GetTime().AsTime()) < age {
		return false, err
	}
	urgent := excess > 0 || now.Sub(oldest.GetTime().AsTime()) >= 2*age
	segmenter := Segmenter{Emit: func(key string, content []byte) error {
		if err := blob.Write(ctx, l.archive.store, key, content); err != nil {
			return fmt.Errorf("archive the log: %w", err)
		}
		written = true
		return errStopReplay
	}}
	add := func(commit Sealed) error {
		if excess == 0 && now.Sub(commit.GetTime().AsTime()) < age {
			return errStopReplay
		}
		excess -= min(excess, uint64(commit.Size()))
		return segmenter.Add(commit)
	}
	if err = add(oldest); err == nil {
		_, err = l.Replay(ctx, oldest.Head(), last, add)
	}
	if urgent && (err == nil || errors.Is(err, errStopReplay)) {
		err = segmenter.Flush()
	}
	if errors.Is(err, errStopReplay) {
		err = nil
	}
	return written, err
}

// trim drops from the stream the commits that the archive has. It verifies each segment first.
func (l *Log) trim(ctx context.Context) (jetstream.StreamState, error) {
	listing, cancel := context.WithTimeout(ctx, listTimeouts*l.timeout)
	defer cancel()
	if _, err := l.archive.list(listing); err != nil {
		return jetstream.StreamState{}, err
	}
	for {
		stream, err := l.stream(ctx)
		if err != nil {
			return jetstream.StreamState{}, err
		}
		state := stream.CachedInfo().State
		s, archived := l.archive.find(state.FirstSeq)
		if !archived {
			return state, nil
		}
		if s.last >= state.LastSeq {
			return state, fmt.Errorf("%w: %s reaches beyond the stream, which ends at commit %d", ErrDamaged, s.key, state.LastSeq)
		}
		if err := l.verifySegment(ctx, s); errors.Is(err, ErrDamaged) && s.first == state.FirstSeq {
			return state, errors.Join(err, l.rewrite(ctx, s))
		} else if err != nil {
			return state, err
		}
		purging, cancel := context.WithTimeout(ctx, l.timeout)
		err = stream.Purge(purging, jetstream.WithPurgeSequence(s.last+1))
		cancel()
		if err != nil {
			return state, fmt.Errorf("trim the log's stream: %w", err)
		}
	}
}

func (l *Log) stream(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, l.names.Stream)
	if err != nil {
		return nil, fmt.Errorf("find the log's stream: %w", err)
	}
	return stream, nil
}

// verifySegment reads a segment back, and checks its hash chain up to the first commit that stays in the stream.
// That commit's hash covers every byte before it.
func (l *Log) verifySegment(ctx context.Context, s segment) error {
	content, err := l.archive.read(ctx, s, 0, s.size)
	if err != nil {
		return err
	}
	l.DropCaches()
	opening, err := l.archive.fetch(ctx, s, s.first, 1)
	if err != nil {
		return err
	}
	head, err := ReadSegment(s.key, content, opening[0].Head(), func(Sealed) error { return nil })
	if err != nil {
		return err
	}
	next, err := l.Read(ctx, s.last+1)
	if err != nil {
		return err
	}
	return head.checkNext(next)
}

// rewrite replaces a segment that is corrupt in the store, while the stream still has its commits.
func (l *Log) rewrite(ctx context.Context, s segment) error {
	segmenter := Segmenter{Emit: func(key string, content []byte) error { return blob.Write(ctx, l.archive.store, key, content) }}
	for next := s.first; next <= s.last; {
		commits, err := l.fetch(ctx, next, min(s.last+1-next, fetchCommits))
		for i := 0; i < len(commits) && err == nil; i++ {
			err = segmenter.Add(commits[i])
		}
		if err != nil {
			return err
		}
		next += uint64(len(commits))
	}
	return segmenter.Flush()
}
