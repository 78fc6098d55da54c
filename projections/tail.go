package projections

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxTailBytes is a few thousand changes, which a reader that keeps up never falls behind by.
const maxTailBytes = 4 << 20

// tail is the end of the window, in memory, so that each of many readers does not go through
// Pebble for it. It is only appended to and cut at the front, so a copy needs no lock.
type tail struct {
	changes []Change
	bytes   int
	// cut counts the bytes in front of changes that its array may still hold.
	cut int
}

// add takes a commit's events, and its row of the window if it has one.
func (t *tail) add(applied []Applied, row []byte) {
	if len(applied) == 0 {
		return
	}
	if len(row) == 0 || !t.endsAt(applied[0].Position-1) {
		*t = tail{}
	}
	t.bytes += len(row)
	row = bytes.Clone(row)
	for i := 0; len(row) > 0; i++ {
		wire, length := protowire.ConsumeBytes(row)
		t.changes = append(t.changes, Change{applied[i].Position, applied[i].Ref, wire[:len(wire):len(wire)]})
		row = row[length:]
	}
	for t.bytes > maxTailBytes {
		size := protowire.SizeBytes(len(t.changes[0].Wire))
		t.changes = t.changes[1:]
		t.bytes -= size
		t.cut += size
	}
	if t.cut > maxTailBytes/4 {
		t.changes, t.cut = slices.Clone(t.changes), 0
	}
}

func (t *tail) endsAt(position uint64) bool {
	return len(t.changes) > 0 && t.changes[len(t.changes)-1].Position == position
}

// page reports whether the tail has all that follows a position, up to the head.
func (t *tail) page(after, head uint64, filter ChangeFilter, limit int) (ChangePage, bool) {
	if !t.endsAt(head) || after > head || head-after > uint64(len(t.changes)) {
		return ChangePage{}, false
	}
	page, budget := ChangePage{Through: after}, pageBudget{items: limit}
	for rest := t.changes[uint64(len(t.changes))-(head-after):]; len(rest) > 0 && budget.examine(); rest = rest[1:] {
		page.Through++
		if filter.selects(rest[0].Ref) {
			page.Changes = append(page.Changes, rest[0])
			budget.spend(rest[0].Wire)
		}
	}
	return page, true
}
