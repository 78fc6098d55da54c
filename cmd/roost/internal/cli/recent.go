package cli

import (
	"context"
	"iter"
	"slices"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// changeFilter selects changes. An empty part selects all.
type changeFilter = kinds.Ref

func readChanges(ctx context.Context, c *client.Client, filter changeFilter, after *uint64, size int32) (*v1.ChangeList, error) {
	page := &v1.ChangeList{}
	return page, c.Query(ctx, filter.Tenant, "", subjects.Changes, &v1.ChangesRequest{Kind: string(filter.Kind), Name: filter.Name, After: after, PageSize: size}, page)
}

// newestPosition returns the position of the newest event. The filter only has to be one that the token may read.
func newestPosition(ctx context.Context, c *client.Client, filter changeFilter) (uint64, error) {
	page, err := readChanges(ctx, c, filter, nil, 1)
	return page.GetPosition(), err
}

// followChanges yields the changes after a position.
func followChanges(ctx context.Context, c *client.Client, filter changeFilter, after uint64) iter.Seq2[*v1.Change, error] {
	return c.Watch(ctx, filter.Tenant, &v1.ChangesRequest{Kind: string(filter.Kind), Name: filter.Name, After: &after})
}

// recentHistory returns up to count of the newest events under an object's name, oldest first.
func recentHistory(ctx context.Context, c *client.Client, ref kinds.Ref, count uint32) (client.Page[*v1.Change], error) {
	var page v1.ChangeList
	err := c.Query(ctx, ref.Tenant, ref.Kind, subjects.History, &v1.HistoryRequest{Name: ref.Name, Last: count}, &page)
	return client.Page[*v1.Change]{Items: page.GetItems(), Position: page.GetPosition()}, err
}

// recentChanges returns up to count of the newest changes that are still in the window, oldest first.
func recentChanges(ctx context.Context, c *client.Client, filter changeFilter, count int) (recent client.Page[*v1.Change], err error) {
	const widest = 8192
	recent.Position, err = newestPosition(ctx, c, filter)
	// It reads backwards in stretches that grow, and that shrink once the window's edge is near.
	for upTo, span, growth := recent.Position, uint64(64), uint64(4); err == nil && len(recent.Items) < count && min(span, upTo) > 0; {
		after := upTo - min(span, upTo)
		var older []*v1.Change
		if older, err = changesBetween(ctx, c, filter, after, upTo); apierr.Code(err) == v1.Error_OUT_OF_RANGE {
			span, growth, err = min(span, upTo)/2, 1, nil
			continue
		}
		recent.Items, upTo, span = append(older, recent.Items...), after, min(span*growth, widest)
	}
	recent.Items = recent.Items[max(0, len(recent.Items)-count):]
	return recent, err
}

func changesBetween(ctx context.Context, c *client.Client, filter changeFilter, after, upTo uint64) (found []*v1.Change, _ error) {
	for after < upTo {
		page, err := readChanges(ctx, c, filter, &after, int32(upTo-after))
		if err != nil {
			return nil, err
		}
		found, after = append(found, page.GetItems()...), page.GetPosition()
	}
	return slices.DeleteFunc(found, func(change *v1.Change) bool { return change.GetPosition() > upTo }), nil
}
