package projections

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

const (
	// The head of an index is read this many rows at a time, and cut back once it has four times as many.
	headRows       = 128
	maxCachedHeads = 4096
)

// indexHead caches the first entries of an ordered index, pending changes included. Objects mostly leave an
// index at its head, so Pebble has a run of tombstones there that each read would have to step through.
type indexHead struct {
	entries []views.Entry
	// whole is set if entries is all of the index. Otherwise it is all up to bound, which is nil at first.
	whole bool
	bound *views.Entry
}

func compareEntries(a, b views.Entry) int {
	return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Ref.Tenant, b.Ref.Tenant), cmp.Compare(a.Ref.Name, b.Ref.Name))
}

func (h *indexHead) covers(entry views.Entry) bool {
	return h.whole || h.bound != nil && compareEntries(entry, *h.bound) <= 0
}

func (h *indexHead) set(entry views.Entry, present bool) {
	if !h.covers(entry) {
		return
	}
	switch i, found := slices.BinarySearchFunc(h.entries, entry, compareEntries); {
	case present && !found:
		h.entries = slices.Insert(h.entries, i, entry)
	case !present && found:
		h.entries = slices.Delete(h.entries, i, i+1)
	}
	if len(h.entries) > 4*headRows {
		h.entries = h.entries[:2*headRows]
		h.whole, h.bound = false, new(h.entries[len(h.entries)-1])
	}
}

// IndexHead implements views.Rows.
func (t *Txn) IndexHead(kind kinds.Kind, name views.Key, limit int) []views.Entry {
	index := kindKey{kind, name}
	h := t.store.cache.heads[index]
	if h == nil {
		h = &indexHead{}
		t.store.cache.heads[index] = h
	}
	for len(h.entries) < limit && !h.whole {
		t.extend(index, h, max(headRows, limit-len(h.entries)))
	}
	return h.entries[:min(limit, len(h.entries))]
}

// extend adds the next stored rows of an index to its cached head, with the pending changes among them.
func (t *Txn) extend(index kindKey, h *indexHead, rows int) {
	old, pending := *h, t.ordered[index]
	more := t.stored.entriesAfter(index, h.bound, rows)
	h.whole = len(more) < rows
	if !h.whole {
		h.bound = new(more[rows-1])
	}
	more = slices.DeleteFunc(more, func(entry views.Entry) bool {
		_, changed := pending[entry]
		return changed
	})
	for entry, present := range pending {
		if present && h.covers(entry) && !old.covers(entry) {
			more = append(more, entry)
		}
	}
	slices.SortFunc(more, compareEntries)
	h.entries = append(h.entries, more...)
}

// GrownIndexes returns the ordered indexes that have gained an entry since the last call.
func (t *Txn) GrownIndexes() (indexes []views.Key) {
	indexes, t.grown = t.grown, nil
	return indexes
}

func (t *Txn) updateOrdered(ref kinds.Ref, before, after []views.OrderedKey) {
	for _, key := range before {
		if !slices.Contains(after, key) {
			t.setOrdered(ref, key, false)
		}
	}
	for _, key := range after {
		if !slices.Contains(before, key) {
			t.setOrdered(ref, key, true)
		}
	}
}

func (t *Txn) setOrdered(ref kinds.Ref, key views.OrderedKey, present bool) {
	index, entry := kindKey{ref.Kind, key.Key}, views.Entry{Score: key.Score, Ref: ref}
	if t.ordered[index] == nil {
		t.ordered[index] = map[views.Entry]bool{}
	}
	t.ordered[index][entry] = present
	if h := t.store.cache.heads[index]; h != nil {
		h.set(entry, present)
	}
	if present {
		t.grown = append(t.grown, key.Key)
		t.set(index.orderedKey(entry), nil)
	} else {
		t.delete(index.orderedKey(entry))
	}
}

// signBit is flipped in a stored score, so that negative ones sort first.
const signBit = 1 << 63

func (m kindKey) orderedPrefix() []byte { return key(orderedTable, string(m.kind), string(m.name)) }

func (m kindKey) orderedKey(entry views.Entry) []byte {
	return appendWords(numbered(m.orderedPrefix(), uint64(entry.Score)^signBit), entry.Ref.Tenant, entry.Ref.Name)
}

// entryAt reads what follows the prefix in the row's key.
func (m kindKey) entryAt(suffix []byte) views.Entry {
	return views.Entry{Score: int64(binary.BigEndian.Uint64(suffix) ^ signBit), Ref: refAt(m.kind, suffix[8:])}
}

func (r *reader) IndexHead(kind kinds.Kind, name views.Key, limit int) []views.Entry {
	return r.entriesAfter(kindKey{kind, name}, nil, limit)
}

func (r *reader) entriesAfter(index kindKey, after *views.Entry, limit int) (entries []views.Entry) {
	prefix := index.orderedPrefix()
	lower := prefix
	if after != nil {
		lower = prefixEnd(index.orderedKey(*after))
	}
	for key := range r.rows(lower, prefixEnd(prefix)) {
		entries = append(entries, index.entryAt(key[len(prefix):]))
		if len(entries) >= limit {
			break
		}
	}
	return entries
}

func (r *reader) IndexAfter(kind kinds.Kind, name views.Key, after views.Entry, limit int) []views.Entry {
	return r.entriesAfter(kindKey{kind, name}, &after, limit)
}

// IndexAfter implements views.Rows.
func (t *Txn) IndexAfter(kind kinds.Kind, name views.Key, after views.Entry, limit int) []views.Entry {
	pending := t.ordered[kindKey{kind, name}]
	entries := slices.DeleteFunc(t.stored.IndexAfter(kind, name, after, limit+len(pending)), func(entry views.Entry) bool {
		_, changed := pending[entry]
		return changed
	})
	for entry, present := range pending {
		if present && compareEntries(entry, after) > 0 {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries[:min(limit, len(entries))]
}
