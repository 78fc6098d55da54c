package projections

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

const (
	// A front is read this many rows at a time, and cut back once it has four times as many.
	frontRows = 128
	maxFronts = 4096
)

// front is the start of a line, pending changes included. Objects leave a line at its
// front, so there Pebble has a run of tombstones that each read would have to step through.
type front struct {
	entries []views.Ranked
	// whole is set if entries is all of the line. Otherwise it is all up to bound, which is nil at first.
	whole bool
	bound *views.Ranked
}

func compareRanked(a, b views.Ranked) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Ref.Tenant, b.Ref.Tenant), cmp.Compare(a.Ref.Name, b.Ref.Name))
}

func (f *front) covers(entry views.Ranked) bool {
	return f.whole || f.bound != nil && compareRanked(entry, *f.bound) <= 0
}

func (f *front) set(entry views.Ranked, present bool) {
	if !f.covers(entry) {
		return
	}
	switch i, found := slices.BinarySearchFunc(f.entries, entry, compareRanked); {
	case present && !found:
		f.entries = slices.Insert(f.entries, i, entry)
	case !present && found:
		f.entries = slices.Delete(f.entries, i, i+1)
	}
	if len(f.entries) > 4*frontRows {
		f.entries = f.entries[:2*frontRows]
		f.whole, f.bound = false, new(f.entries[len(f.entries)-1])
	}
}

// Front implements views.Rows.
func (t *Txn) Front(kind kinds.Kind, mark views.Mark, limit int) []views.Ranked {
	line := kindMark{kind, mark}
	f := t.store.cache.fronts[line]
	if f == nil {
		f = &front{}
		t.store.cache.fronts[line] = f
	}
	for len(f.entries) < limit && !f.whole {
		t.extend(line, f, max(frontRows, limit-len(f.entries)))
	}
	return f.entries[:min(limit, len(f.entries))]
}

func (t *Txn) extend(line kindMark, f *front, rows int) {
	old, pending := *f, t.ranked[line]
	more := t.stored.lineAfter(line, f.bound, rows)
	if f.whole = len(more) < rows; !f.whole {
		f.bound = new(more[rows-1])
	}
	more = slices.DeleteFunc(more, func(entry views.Ranked) bool {
		_, changed := pending[entry]
		return changed
	})
	for entry, present := range pending {
		if present && f.covers(entry) && !old.covers(entry) {
			more = append(more, entry)
		}
	}
	slices.SortFunc(more, compareRanked)
	f.entries = append(f.entries, more...)
}

// Joined returns the lines that objects have joined since the last call.
func (t *Txn) Joined() (lines []views.Mark) {
	lines, t.joined = t.joined, nil
	return lines
}

func (t *Txn) rerank(ref kinds.Ref, before, after []views.Rank) {
	for _, rank := range before {
		if !slices.Contains(after, rank) {
			t.rank(ref, rank, false)
		}
	}
	for _, rank := range after {
		if !slices.Contains(before, rank) {
			t.rank(ref, rank, true)
		}
	}
}

func (t *Txn) rank(ref kinds.Ref, rank views.Rank, present bool) {
	line, entry := kindMark{ref.Kind, rank.Line}, views.Ranked{At: rank.At, Ref: ref}
	if t.ranked[line] == nil {
		t.ranked[line] = map[views.Ranked]bool{}
	}
	t.ranked[line][entry] = present
	if f := t.store.cache.fronts[line]; f != nil {
		f.set(entry, present)
	}
	if present {
		t.joined = append(t.joined, rank.Line)
		t.set(line.lineKey(entry), nil)
	} else {
		t.delete(line.lineKey(entry))
	}
}

// signBit is flipped in a stored rank, so that negative ones sort first.
const signBit = 1 << 63

func (m kindMark) linePrefix() []byte { return key(lineTable, string(m.kind), string(m.mark)) }

func (m kindMark) lineKey(entry views.Ranked) []byte {
	return appendWords(numbered(m.linePrefix(), uint64(entry.At)^signBit), entry.Ref.Tenant, entry.Ref.Name)
}

// entryAt reads what follows the prefix in a line's key.
func (m kindMark) entryAt(suffix []byte) views.Ranked {
	return views.Ranked{At: int64(binary.BigEndian.Uint64(suffix) ^ signBit), Ref: refAt(m.kind, suffix[8:])}
}

func (r *reader) Front(kind kinds.Kind, mark views.Mark, limit int) []views.Ranked {
	return r.lineAfter(kindMark{kind, mark}, nil, limit)
}

func (r *reader) lineAfter(line kindMark, after *views.Ranked, limit int) (entries []views.Ranked) {
	prefix := line.linePrefix()
	lower := prefix
	if after != nil {
		lower = beyond(line.lineKey(*after))
	}
	for key := range r.rows(lower, beyond(prefix)) {
		if entries = append(entries, line.entryAt(key[len(prefix):])); len(entries) >= limit {
			break
		}
	}
	return entries
}
