package client

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

// Filter selects changes. An empty part selects all.
type Filter = kinds.Ref

func (c *Client) changes(ctx context.Context, filter Filter, after *uint64, size int32) (*v1.ChangeList, error) {
	page := &v1.ChangeList{}
	return page, c.Query(ctx, filter.Tenant, "", subjects.Changes, &v1.ChangesRequest{Kind: string(filter.Kind), Name: filter.Name, After: after, PageSize: size}, page)
}

// Position returns that of the newest event. The filter only has to be one that the token may read.
func (c *Client) Position(ctx context.Context, filter Filter) (uint64, error) {
	page, err := c.changes(ctx, filter, nil, 1)
	return page.GetPosition(), err
}

// Follow is Watch from a position, except that a client without HTTP asks ten times a second.
func (c *Client) Follow(ctx context.Context, filter Filter, after uint64) iter.Seq2[*v1.Change, error] {
	if c.http != nil {
		return c.Watch(ctx, filter.Tenant, &v1.ChangesRequest{Kind: string(filter.Kind), Name: filter.Name, After: &after})
	}
	const poll, size = 100 * time.Millisecond, 100
	return func(yield func(*v1.Change, error) bool) {
		for at := after; ; {
			page, err := c.changes(ctx, filter, &at, size)
			for _, change := range page.GetItems() {
				if !yield(change, nil) {
					return
				}
			}
			if err == nil && len(page.GetItems()) < size {
				err = waits.Sleep(ctx, poll)
			}
			if at = page.GetPosition(); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// RecentHistory returns up to count of the newest events under an object's name, oldest first.
func (c *Client) RecentHistory(ctx context.Context, ref kinds.Ref, count uint32) (Page[*v1.Change], error) {
	var page v1.ChangeList
	err := c.Query(ctx, ref.Tenant, ref.Kind, subjects.History, &v1.HistoryRequest{Name: ref.Name, Last: count}, &page)
	return Page[*v1.Change]{Items: page.GetItems(), Position: page.GetPosition()}, err
}

// RecentChanges returns up to count of the newest changes that are still in the window, oldest first.
func (c *Client) RecentChanges(ctx context.Context, filter Filter, count int) (recent Page[*v1.Change], err error) {
	const widest = 8192
	recent.Position, err = c.Position(ctx, filter)
	// It reads backwards in stretches that grow, and that shrink once the window's edge is near.
	for upTo, span, growth := recent.Position, uint64(64), uint64(4); err == nil && len(recent.Items) < count && min(span, upTo) > 0; {
		after := upTo - min(span, upTo)
		var older []*v1.Change
		if older, err = c.between(ctx, filter, after, upTo); apierr.Code(err) == v1.Error_OUT_OF_RANGE {
			span, growth, err = min(span, upTo)/2, 1, nil
			continue
		}
		recent.Items, upTo, span = append(older, recent.Items...), after, min(span*growth, widest)
	}
	recent.Items = recent.Items[max(0, len(recent.Items)-count):]
	return recent, err
}

func (c *Client) between(ctx context.Context, filter Filter, after, upTo uint64) (found []*v1.Change, _ error) {
	for after < upTo {
		page, err := c.changes(ctx, filter, &after, int32(upTo-after))
		if err != nil {
			return nil, err
		}
		found, after = append(found, page.GetItems()...), page.GetPosition()
	}
	return slices.DeleteFunc(found, func(change *v1.Change) bool { return change.GetPosition() > upTo }), nil
}
