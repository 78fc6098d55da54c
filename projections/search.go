package projections

import (
	"bytes"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// ListMarked returns a page of the objects that have a listed mark, by tenant and name.
func (s *Store) ListMarked(kind kinds.Kind, mark views.Mark, paging Paging) (Page, error) {
	return s.listFrom(kind, kindMark{kind, mark}.indexPrefix(), 0, paging)
}

// ListLine returns a page of a line's objects, from its front.
func (s *Store) ListLine(kind kinds.Kind, line views.Mark, paging Paging) (Page, error) {
	const rankBytes = 8
	return s.listFrom(kind, kindMark{kind, line}.linePrefix(), rankBytes, paging)
}

// DerivedList is a list whose items are computed from the entries of an ordered index.
type DerivedList struct {
	Kind kinds.Kind
	Key  views.Mark
	// Filter is the text of whatever else decides the items. A page token fits only a list with the same.
	Filter string
	// Begin is called once for a page, and may refuse it. Item returns an entry's item in wire form, or nil to leave it out.
	Begin func(views.State) (item func(views.Ranked) ([]byte, error), _ error)
}

// ListDerived returns a page of a derived list, as of one commit.
func (s *Store) ListDerived(list DerivedList, paging Paging) (Page, error) {
	index := kindMark{list.Kind, list.Key}
	prefix := index.linePrefix()
	var item func(views.Ranked) ([]byte, error)
	return s.page(scan{
		prefix: prefix, filter: list.Filter,
		begin: func(r *reader) (err error) {
			item, err = list.Begin(views.State{Rows: r})
			return err
		},
		item: func(_ *reader, key, _ []byte) ([]byte, error) { return item(index.entryAt(key[len(prefix):])) },
	}, paging)
}

// listFrom takes keys that have so many bytes between the prefix and the tenant.
func (s *Store) listFrom(kind kinds.Kind, prefix []byte, between int, paging Paging) (Page, error) {
	return s.page(scan{prefix: prefix, item: func(r *reader, key, _ []byte) ([]byte, error) {
		return s.complete(r, kind, r.row(objectKey(refAt(kind, key[len(prefix)+between:])))), nil
	}}, paging)
}

// named narrows a scan of a table, whose keys go on with tenant and name, to the names with a prefix.
func (q scan) named(table []byte, prefix string) scan {
	if prefix == "" {
		return q
	}
	split := func(key []byte) (tenant, name []byte) {
		end := len(table) + bytes.IndexByte(key[len(table):], 0) + 1
		return key[:end], key[end:]
	}
	wanted, item := []byte(prefix), q.item
	q.filter += " " + prefix
	q.item = func(r *reader, key, value []byte) ([]byte, error) {
		if _, name := split(key); !bytes.HasPrefix(name[:len(name)-1], wanted) {
			return nil, nil
		}
		return item(r, key, value)
	}
	q.rows = func(r *reader, lower, upper []byte) iter.Seq2[[]byte, []byte] {
		return r.hops(lower, upper, func(key []byte) []byte {
			switch tenant, name := split(key); {
			case bytes.HasPrefix(name, wanted):
				return nil
			case bytes.Compare(name, wanted) < 0:
				return slices.Concat(tenant, wanted)
			default:
				return beyond(tenant)
			}
		})
	}
	return q
}

// hops is rows that goes on from each to the key that next names or, for nil, to the one after.
func (r *reader) hops(lower, upper []byte, next func(key []byte) []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		rows, err := r.source.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
		if r.fail(err); err != nil {
			return
		}
		defer func() { r.fail(rows.Close()) }()
		for ok := rows.First(); ok; {
			value, err := rows.ValueAndErr()
			if r.fail(err); err != nil || !yield(rows.Key(), value) {
				return
			}
			if target := next(rows.Key()); target != nil {
				ok = rows.SeekGE(target)
			} else {
				ok = rows.Next()
			}
		}
	}
}
