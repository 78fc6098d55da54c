package projections

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// Counter names the count of a kind's objects that have a mark.
type Counter struct {
	Kind kinds.Kind
	Mark views.Mark
}

// Counts reads many counters as of one commit. It suits those of which most are zero.
func (s *Store) Counts(counters []Counter) ([]int, error) {
	keys, counts := make([][]byte, len(counters)), make([]int, len(counters))
	for i, counter := range counters {
		keys[i] = kindMark{counter.Kind, counter.Mark}.countKey()
	}
	return counts, s.view(func(r *reader) error {
		for i, row := range r.sparse(keys) {
			count, _ := binary.Uvarint(row)
			counts[i] = int(count)
		}
		return nil
	})
}

// sparse is row for each key. One seek passes over a whole run of absent keys,
// where row would look for each of them in every level of a large store.
func (r *reader) sparse(keys [][]byte) [][]byte {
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
	for key, value := range r.hops(sorted[0], end, next) {
		found[string(key)] = bytes.Clone(value)
	}
	rows := make([][]byte, len(keys))
	for i, key := range keys {
		rows[i] = found[string(key)]
	}
	return rows
}
