package projections

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// History returns a page of the events under one name from after a position, oldest first, as
// roost.v1.Change. It spans deletions; a name that never existed is NOT_FOUND.
func (s *Store) History(ctx context.Context, ref kinds.Ref, after uint64, paging Paging) (Page, error) {
	var lastRead events.Sealed
	page, err := s.page(scan{
		prefix: historyPrefix(ref),
		item: func(_ *reader, key, value []byte) ([]byte, error) {
			if numberAtEnd(key) <= after {
				return nil, nil
			}
			past, err := s.readEvent(ctx, key, value, &lastRead)
			if err != nil {
				return nil, err
			}
			change := changeOf(past.position, past.event, past.wire)
			change.Deleted = past.deleted
			return codec.Marshal(change)
		},
	}, paging)
	if err == nil && len(page.Items) == 0 && paging.Token == "" && page.NextToken == "" {
		err = ref.NotFound()
	}
	return page, err
}

// RecentHistory is the end of History: as many of the newest events as are asked for and fit one page.
func (s *Store) RecentHistory(ctx context.Context, ref kinds.Ref, after uint64, count int) (page Page, err error) {
	err = s.view(func(r *reader) error {
		head, err := r.head()
		if err != nil {
			return err
		}
		page.Position = head.Position
		rows, err := r.source.NewIter(&pebble.IterOptions{
			LowerBound: numbered(historyPrefix(ref), after+1), UpperBound: prefixEnd(historyPrefix(ref)),
		})
		if err != nil {
			return err
		}
		defer func() { r.fail(rows.Close()) }()
		var lastRead events.Sealed
		budget := pageBudget{items: count}
		for ok := rows.Last(); ok && budget.examine(); ok = rows.Prev() {
			past, err := s.readEvent(ctx, rows.Key(), rows.Value(), &lastRead)
			if err != nil {
				return err
			}
			change := changeOf(past.position, past.event, past.wire)
			change.Deleted = past.deleted
			item, err := codec.Marshal(change)
			if err != nil {
				return err
			}
			page.Items = append(page.Items, item)
			budget.spend(item)
		}
		return nil
	})
	slices.Reverse(page.Items)
	if err == nil && len(page.Items) == 0 {
		err = ref.NotFound()
	}
	return page, err
}

// LastDeletion returns the position at which an object of that name was last deleted, or 0.
func (s *Store) LastDeletion(ref kinds.Ref) (position uint64, err error) {
	err = s.view(func(r *reader) error {
		for key, row := range r.rows(historyPrefix(ref), prefixEnd(historyPrefix(ref))) {
			if _, length := binary.Uvarint(row); len(row) > length {
				position = numberAtEnd(key)
			}
		}
		return nil
	})
	return position, err
}

// Retrace follows an object from how it stood at a position, calling visit with
// the effect of each later event until visit returns false or the object is deleted.
func (s *Store) Retrace(ctx context.Context, from Applied, visit func(Applied) bool) error {
	return s.view(func(r *reader) error {
		var lastRead events.Sealed
		now := from
		for key, value := range r.rows(numbered(historyPrefix(from.Ref), from.Position+1), prefixEnd(historyPrefix(from.Ref))) {
			if now.Deleted {
				break
			}
			past, err := s.readEvent(ctx, key, value, &lastRead)
			if err == nil {
				now, err = s.evolve(r.decode(from.Ref.Kind, now.Wire), past.event, past.payload)
			}
			if err == nil {
				now.Position = past.position
				now.Wire, err = codec.Marshal(now.Object)
			}
			if err != nil || !visit(now) {
				return err
			}
		}
		return nil
	})
}

// A row of history is the commit's sequence, then this if the event deleted its object.
const deletedFlag = 1

func historyRow(sequence uint64, deleted bool) []byte {
	row := binary.AppendUvarint(nil, sequence)
	if deleted {
		row = append(row, deletedFlag)
	}
	return row
}

type pastEvent struct {
	position uint64
	event    *v1.Event
	payload  proto.Message
	wire     []byte
	deleted  bool
}

// readEvent fetches from the log the event that a row of history points at.
func (s *Store) readEvent(ctx context.Context, key, row []byte, lastRead *events.Sealed) (pastEvent, error) {
	sequence, length := binary.Uvarint(row)
	past := pastEvent{position: numberAtEnd(key), deleted: len(row) > length}
	commit, err := s.readCommit(ctx, sequence, lastRead)
	if err != nil {
		return past, err
	}
	index := past.position - commit.GetFirstPosition()
	if index >= uint64(len(commit.GetEvents())) {
		return past, fmt.Errorf("commit %d lacks position %d, which the views expect there; run `roost admin verify`", sequence, past.position)
	}
	past.event = commit.GetEvents()[index]
	past.payload, past.wire, err = events.Decode(past.event)
	return past, err
}

// readCommit reads through a cache of one, since neighbours often share a commit.
func (s *Store) readCommit(ctx context.Context, sequence uint64, lastRead *events.Sealed) (events.Sealed, error) {
	if lastRead.GetSequence() == sequence {
		return *lastRead, nil
	}
	commit, err := s.config.Log.Read(ctx, sequence)
	switch {
	case errors.Is(err, events.ErrDamaged):
		return commit, apierr.New(v1.Error_DATA_LOSS, "%v", err)
	case err != nil:
		return commit, apierr.New(v1.Error_UNAVAILABLE, "%v", err)
	}
	*lastRead = commit
	return commit, nil
}
