package projections

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// reader reads stored rows. It keeps the first error, so that pure code need not
// handle those; whoever made the reader checks err.
type reader struct {
	source pebble.Reader
	// points serves all reads of single rows. Unlike Pebble's Get it is set up once, and it uses the
	// last level's Bloom filters, which pays since most writes look for a name or an id that is not there.
	points *pebble.Iterator
	err    error
}

// close returns the first error.
func (r *reader) close() error {
	if r.points != nil {
		r.fail(r.points.Close())
		r.points = nil
	}
	return r.err
}

func (r *reader) fail(err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("read the views: %w", err)
	}
}

// row returns a copy of a row's value, or nil if there is no such row.
func (r *reader) row(key []byte) []byte {
	if r.points == nil {
		points, err := r.source.NewIter(&pebble.IterOptions{UseL6Filters: true})
		r.fail(err)
		if err != nil {
			return nil
		}
		r.points = points
	}
	// With the default comparer a key's prefix is all of it.
	if !r.points.SeekPrefixGE(key) {
		r.fail(r.points.Error())
		return nil
	}
	value, err := r.points.ValueAndErr()
	r.fail(err)
	return append(make([]byte, 0, len(value)), value...)
}

// rows yields the keys and values from lower up to upper. Each pair lasts until the next.
func (r *reader) rows(lower, upper []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		rows, err := r.source.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
		if err != nil {
			r.fail(err)
			return
		}
		defer func() { r.fail(rows.Close()) }()
		for ok := rows.First(); ok; ok = rows.Next() {
			value, err := rows.ValueAndErr()
			r.fail(err)
			if err != nil || !yield(rows.Key(), value) {
				return
			}
		}
	}
}

func (r *reader) head() (events.Head, error) {
	row := r.row(key(cursorTable))
	if r.err != nil {
		return events.Head{}, r.err
	}
	return decodeCursor(row)
}

func (r *reader) decode(kind kinds.Kind, wire []byte) kinds.Object {
	if wire == nil {
		return nil
	}
	object := kind.New()
	if err := proto.Unmarshal(wire, object); err != nil {
		r.fail(err)
		return nil
	}
	return object
}

func (r *reader) Get(ref kinds.Ref) kinds.Object {
	return r.decode(ref.Kind, r.row(objectKey(ref)))
}

func (r *reader) Indexed(kind kinds.Kind, name views.Key) []kinds.Ref {
	var refs []kinds.Ref
	prefix := kindKey{kind, name}.indexPrefix()
	for key := range r.rows(prefix, prefixEnd(prefix)) {
		refs = append(refs, refAt(kind, key[len(prefix):]))
	}
	return refs
}

func (r *reader) Count(kind kinds.Kind, name views.Key) int {
	count, _ := binary.Uvarint(r.row(kindKey{kind, name}.countKey()))
	return int(count)
}

func (r *reader) CountsByPrefix(kind kinds.Kind, prefix views.Key) map[string]int {
	counts := map[string]int{}
	lower := append(key(countTable, string(kind)), prefix...)
	rows, err := r.source.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: prefixEnd(lower)})
	r.fail(err)
	if err != nil {
		return counts
	}
	// A busy counter has a version for each recent commit, all of which Next would step through.
	for ok := rows.First(); ok; ok = rows.NextPrefix() {
		value, err := rows.ValueAndErr()
		r.fail(err)
		count, _ := binary.Uvarint(value)
		counts[string(rows.Key()[len(lower):len(rows.Key())-1])] = int(count)
	}
	r.fail(rows.Close())
	return counts
}

func (r *reader) NamesAfter(after kinds.Ref, limit int) (names []string) {
	table := key(objectTable, string(after.Kind))
	for row := range r.rows(prefixEnd(objectKey(after)), prefixEnd(key(objectTable, string(after.Kind), after.Tenant))) {
		names = append(names, refAt(after.Kind, row[len(table):]).Name)
		if len(names) >= limit {
			break
		}
	}
	return names
}

// seekRows is rows with skips: after each row it seeks to the key that next returns or, for nil, goes on to the following row.
func (r *reader) seekRows(lower, upper []byte, next func(key []byte) []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		rows, err := r.source.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
		r.fail(err)
		if err != nil {
			return
		}
		defer func() { r.fail(rows.Close()) }()
		for ok := rows.First(); ok; {
			value, err := rows.ValueAndErr()
			r.fail(err)
			if err != nil || !yield(rows.Key(), value) {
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

// sparseRows reads many single rows. One seek passes over a whole run of absent keys,
// where row would look for each of them in every level of a large store.
func (r *reader) sparseRows(keys [][]byte) [][]byte {
	if len(keys) == 0 {
		return nil
	}
	sorted, found := slices.SortedFunc(slices.Values(keys), bytes.Compare), map[string][]byte{}
	end := append(bytes.Clone(sorted[len(sorted)-1]), 0)
	sorted = append(sorted, end)
	next := func(key []byte) []byte {
		for bytes.Compare(sorted[0], key) <= 0 {
			sorted = sorted[1:]
		}
		return sorted[0]
	}
	for key, value := range r.seekRows(sorted[0], end, next) {
		found[string(key)] = bytes.Clone(value)
	}
	rows := make([][]byte, len(keys))
	for i, key := range keys {
		rows[i] = found[string(key)]
	}
	return rows
}
