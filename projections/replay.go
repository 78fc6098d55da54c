package projections

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/events"
)

// Bounds on what a replay has decoded and not yet folded.
const (
	aheadCommits = 1024
	aheadBytes   = 2 << 20
)

// decoded is a commit with the payloads of its events.
type decoded struct {
	events.Sealed
	payloads []payload
}

type payload struct {
	message proto.Message
	wire    []byte
}

func decode(commit events.Sealed) (_ decoded, err error) {
	d := decoded{commit, make([]payload, len(commit.GetEvents()))}
	for i, event := range commit.GetEvents() {
		if d.payloads[i].message, d.payloads[i].wire, err = events.Decode(event); err != nil {
			return d, fmt.Errorf("at position %d: %w", commit.GetFirstPosition()+uint64(i), err)
		}
	}
	return d, nil
}

// shortcuts are what a replay may leave out, with the same views in the end.
type shortcuts struct {
	// trustFirstVersion skips the lookup of an object whose event has version 1, since the writer has checked that there was none.
	trustFirstVersion bool
	// windowFrom is a position up to which the window would be trimmed again before the replay ends.
	windowFrom uint64
}

func (s *Store) shortcutsTo(ctx context.Context, end uint64) shortcuts {
	skip := shortcuts{trustFirstVersion: true}
	// Views that have a window must go on with it, or it would have a gap.
	if s.Head().Sequence == 0 && end > 0 {
		if last, err := s.config.Log.Read(ctx, end); err == nil { // the replay reports an error
			skip.windowFrom = s.trimmableUpTo(last.Head().Position)
		}
	}
	return skip
}

// replay calls visit with each commit after the views' head, up to sequence end. It reads,
// checks and decodes the next ones meanwhile, on another core.
func (s *Store) replay(ctx context.Context, end uint64, visit func(decoded) error) error {
	head := s.Head()
	if head.Sequence >= end {
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ahead, room := make(chan decoded, min(aheadCommits, end-head.Sequence)), semaphore.NewWeighted(aheadBytes)
	weight := func(commit events.Sealed) int64 { return int64(min(commit.Size(), aheadBytes)) }
	var readErr, applyErr error
	go func() {
		defer close(ahead)
		_, readErr = s.config.Log.Replay(ctx, head, end, func(commit events.Sealed) error {
			next, err := decode(commit)
			if err == nil {
				err = room.Acquire(ctx, weight(commit))
			}
			if err == nil {
				ahead <- next
			}
			return err
		})
	}()
	for next := range ahead {
		if applyErr == nil {
			applyErr = visit(next)
		}
		room.Release(weight(next.Sealed))
		if applyErr != nil {
			stop()
		}
	}
	if applyErr != nil {
		return applyErr
	}
	return readErr
}

// Apply adds the next commit to views that no log feeds yet.
func (s *Store) Apply(commit events.Sealed) error {
	next, err := decode(commit)
	if err != nil {
		return err
	}
	return s.apply(next, shortcuts{})
}

func (s *Store) apply(commit decoded, skip shortcuts) error {
	txn := s.Begin()
	defer txn.Discard()
	txn.head.Position = commit.GetFirstPosition() - 1 // a restore makes it jump
	txn.applied = make([]Applied, 0, len(commit.payloads))
	txn.windowless = commit.Head().Position <= skip.windowFrom
	for i, event := range commit.GetEvents() {
		if ref := refOf(event); skip.trustFirstVersion && event.GetVersion() == 1 && s.cache.objects[ref] == nil {
			s.cache.put(ref, cached{})
		}
		if _, err := txn.fold(event, commit.payloads[i].message, commit.payloads[i].wire); err != nil {
			txn.cacheAhead = true
			return fmt.Errorf("at position %d: %w", txn.Position()+1, err)
		}
	}
	return txn.Commit(commit.Sealed)
}
