package events

import (
	"context"
	"errors"
	"fmt"
)

// ErrArchiveGap is ErrDamaged for commits that the snapshot store has lost. Replacing a server's own copy does not help.
var ErrArchiveGap = fmt.Errorf("%w: its archive in the snapshot store has a gap", ErrDamaged)

// Scrub checks this server's copy of the stream up to a sequence, and that the archive has all before it.
// It only lists the archive, so its cost hardly grows with the log's age.
func (l *Log) Scrub(ctx context.Context, end uint64) error {
	if end == 0 {
		return nil
	}
	segments, err := l.archive.list(ctx)
	if err != nil {
		return err
	}
	next, gap := uint64(1), error(nil)
	for s, archived := l.archive.find(next); archived; s, archived = l.archive.find(next) {
		next = s.last + 1
	}
	if last := len(segments) - 1; last >= 0 && segments[last].last >= next {
		next, gap = segments[last].last+1, fmt.Errorf("%w at commit %d", ErrArchiveGap, next)
	}
	if next > end {
		return gap
	}
	oldest, err := l.Read(ctx, next)
	if errors.Is(err, ErrDamaged) {
		if stream, unknown := l.stream(ctx); unknown == nil && stream.CachedInfo().State.FirstSeq > next {
			return fmt.Errorf("%w at commit %d", ErrArchiveGap, next)
		}
	}
	if err == nil {
		_, err = l.Replay(ctx, oldest.Head(), end, func(Sealed) error { return nil })
	}
	if err != nil {
		return err
	}
	return gap
}
