// Package memlog is a log in memory, for tests. It keeps the rules of events.Log without a NATS server:
// commits are stored as frames, a sequence is filled only once, and a read checks the hash chain.
package memlog

import (
	"context"
	"fmt"
	"sync"

	"github.com/roost/roost/events"
)

// Log is safe for concurrent use. The zero value is an empty log.
type Log struct {
	mu      sync.RWMutex
	entries []entry
}

type entry struct {
	frame []byte
	head  events.Head
}

// Append stores the next commit. Appending a stored commit again does nothing,
// and any other commit that does not follow the last one gets events.ErrFenced.
func (l *Log) Append(_ context.Context, commit events.Sealed) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	head := commit.Head()
	switch {
	case head.Sequence == uint64(len(l.entries))+1:
		l.entries = append(l.entries, entry{frame: commit.Frame(), head: head})
	case head.Sequence > uint64(len(l.entries)) || l.entries[head.Sequence-1].head.Hash != head.Hash:
		return events.ErrFenced
	}
	return nil
}

// End returns the sequence of the last commit.
func (l *Log) End(context.Context) (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return uint64(len(l.entries)), nil
}

// Read decodes one commit anew, so that the caller shares no message with the writer.
func (l *Log) Read(_ context.Context, sequence uint64) (events.Sealed, error) {
	found, before, err := l.find(sequence)
	if err != nil {
		return events.Sealed{}, err
	}
	return before.Next(found.frame)
}

// Holds reports whether the commit at the head's sequence has the head's hash.
func (l *Log) Holds(_ context.Context, head events.Head) (bool, error) {
	if head.Sequence == 0 {
		return true, nil
	}
	found, _, err := l.find(head.Sequence)
	return err == nil && found.head.Hash == head.Hash, err
}

// Replay calls visit with each commit after the head, up to sequence end, and returns the last head that it reached.
func (l *Log) Replay(ctx context.Context, head events.Head, end uint64, visit func(events.Sealed) error) (events.Head, error) {
	for head.Sequence < end {
		if err := ctx.Err(); err != nil {
			return head, err
		}
		found, _, err := l.find(head.Sequence + 1)
		if err != nil {
			return head, err
		}
		commit, err := head.Next(found.frame)
		if err != nil {
			return head, err
		}
		if err := visit(commit); err != nil {
			return head, err
		}
		head = commit.Head()
	}
	return head, nil
}

// AdvanceHighWater does nothing: a log in memory cannot lose its end, so it needs no high-water mark.
func (*Log) AdvanceHighWater(events.Head) error { return nil }

// DropCaches does nothing, since the log has no cache.
func (*Log) DropCaches() {}

// find returns a commit and the head that it follows.
func (l *Log) find(sequence uint64) (found entry, before events.Head, _ error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if sequence == 0 || sequence > uint64(len(l.entries)) {
		return found, before, fmt.Errorf("%w: commit %d is missing", events.ErrDamaged, sequence)
	}
	if sequence > 1 {
		before = l.entries[sequence-2].head
	}
	return l.entries[sequence-1], before, nil
}
