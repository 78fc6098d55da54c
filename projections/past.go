package projections

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The views keep a copy of an object at every so many versions. That bounds how many events a look into its past reads from the log.
const copyEvery = 64

func pastKey(ref kinds.Ref, position uint64) []byte {
	return numbered(key(pastTable, string(ref.Kind), ref.Tenant, ref.Name), position)
}

func (t *Txn) storePastCopy(applied Applied) {
	if applied.Object.GetMetadata().GetVersion()%copyEvery == 0 && !applied.Deleted {
		t.set(pastKey(applied.Ref, applied.Position), applied.Wire)
	}
}

// Moment is a point in the log: a time if it has one, and otherwise a position.
type Moment struct {
	Position uint64
	Time     *time.Time
}

// At returns an object as the events up to a moment had left it. If there was none of
// that name then, or its last event is not later than the position after, that is NOT_FOUND.
func (s *Store) At(ctx context.Context, ref kinds.Ref, moment Moment, after uint64) (object kinds.Object, _ error) {
	err := s.view(func(r *reader) error {
		head, err := r.head()
		if err != nil {
			return err
		}
		if moment.Position > head.Position {
			return apierr.New(v1.Error_OUT_OF_RANGE, "position %d is beyond the log, which ends at %d", moment.Position, head.Position)
		}
		p := past{Store: s, reader: r, ref: ref}
		if moment.Time != nil {
			if moment.Position, err = p.lastUntil(ctx, *moment.Time, after, head.Position); err != nil {
				return err
			}
		}
		object, err = p.replay(ctx, moment.Position, after)
		if object == nil && err == nil {
			return apierr.New(v1.Error_NOT_FOUND, "%s did not exist then; its history says when it did", ref)
		}
		return err
	})
	return object, err
}

// past reads the history under one name.
type past struct {
	*Store
	reader   *reader
	ref      kinds.Ref
	lastRead events.Sealed
}

type historyEntry struct{ key, row []byte }

func (e historyEntry) position() uint64 { return numberAtEnd(e.key) }

func (e historyEntry) deleted() bool {
	_, length := binary.Uvarint(e.row)
	return len(e.row) > length
}

// newest returns up to limit entries that follow one position and go up to another, the newest first.
func (p *past) newest(after, position uint64, limit int) (entries []historyEntry) {
	if position <= after {
		return nil
	}
	rows, err := p.reader.source.NewIter(&pebble.IterOptions{
		LowerBound: numbered(historyPrefix(p.ref), after+1), UpperBound: numbered(historyPrefix(p.ref), position+1),
	})
	p.reader.fail(err)
	if err != nil {
		return nil
	}
	for ok := rows.Last(); ok && len(entries) < limit; ok = rows.Prev() {
		row, err := rows.ValueAndErr()
		p.reader.fail(err)
		entries = append(entries, historyEntry{slices.Clone(rows.Key()), slices.Clone(row)})
	}
	p.reader.fail(rows.Close())
	return entries
}

// lastUntil returns a position that has all of the name's events up to a time, and none
// after it. Log time never decreases, so it is a binary search between low and high.
func (p *past) lastUntil(ctx context.Context, until time.Time, low, high uint64) (uint64, error) {
	for low < high {
		middle := high - (high-low)/2
		entries := p.newest(low, middle, 1)
		if len(entries) == 0 {
			low = middle
			continue
		}
		found, err := p.readEvent(ctx, entries[0].key, entries[0].row, &p.lastRead)
		if err != nil {
			return 0, err
		}
		if found.event.GetTime().AsTime().After(until) {
			high = found.position - 1
		} else {
			low = middle
		}
	}
	return low, nil
}

// replay folds the events since the object's creation or its last copy. It returns nil if there was no object.
func (p *past) replay(ctx context.Context, position, after uint64) (object kinds.Object, _ error) {
	entries := p.newest(0, position, copyEvery)
	if len(entries) == 0 || entries[0].deleted() || entries[0].position() <= after {
		return nil, nil
	}
	for i, entry := range entries {
		object = p.reader.decode(p.ref.Kind, p.reader.row(pastKey(p.ref, entry.position())))
		if object != nil || entry.deleted() {
			entries = entries[:i]
			break
		}
	}
	for _, entry := range slices.Backward(entries) {
		found, err := p.readEvent(ctx, entry.key, entry.row, &p.lastRead)
		if err != nil {
			return nil, err
		}
		applied, err := p.evolve(object, found.event, found.payload)
		if err != nil {
			return nil, err
		}
		object = applied.Object
	}
	return object, nil
}
