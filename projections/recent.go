package projections

import (
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
)

// RecentHistory is the end of History: as many of the newest events as are asked for and fit one page.
func (s *Store) RecentHistory(ctx context.Context, ref kinds.Ref, after uint64, count int) (page Page, err error) {
	err = s.view(func(r *reader) error {
		head, err := r.head()
		if err != nil {
			return err
		}
		page.Position = head.Position
		rows, err := r.source.NewIter(&pebble.IterOptions{LowerBound: numbered(historyPrefix(ref), after+1), UpperBound: beyond(historyPrefix(ref))})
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
	if slices.Reverse(page.Items); err == nil && len(page.Items) == 0 {
		err = ref.NotFound()
	}
	return page, err
}
