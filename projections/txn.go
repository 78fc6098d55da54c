package projections

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Txn is the views plus the events of one commit that is not stored yet. It must
// end before the store closes.
type Txn struct {
	store  *Store
	stored reader
	batch  *pebble.Batch
	head   events.Head

	// What the commit changes. Its objects are in the store's cache.
	listed       map[kindMark]map[kinds.Ref]bool
	counted      map[kindMark]int // differences
	ranked       map[kindMark]map[views.Ranked]bool
	joined       []views.Mark
	dirtyObjects dirtyObjects
	pulses       map[pulseKey]*v1.ActivityRow
	// forgotten has the tenants whose stored pulses this commit deletes.
	forgotten []string

	applied []Applied
	changes []byte
	// windowless is set in a replay, for a commit whose changes nobody could read.
	windowless bool

	// dirty is set while the cache holds what Pebble does not.
	dirty bool

	lastRead events.Sealed
}

// Begin starts the next commit's transaction. There is one at a time.
func (s *Store) Begin() *Txn {
	return &Txn{
		store:   s,
		stored:  reader{source: s.db},
		batch:   s.db.NewBatch(),
		head:    s.Head(),
		changes: s.spareChanges,
		listed:  map[kindMark]map[kinds.Ref]bool{},
		counted: map[kindMark]int{},
		ranked:  map[kindMark]map[views.Ranked]bool{},
	}
}

// Discard ends the transaction. After Commit it only frees memory.
func (t *Txn) Discard() {
	_, _ = t.stored.close(), t.batch.Close() // Commit has reported any fault that matters
	if t.dirty || t.Err() != nil || t.store.cache.full() {
		t.store.cache.clear()
	}
	if t.dirty || t.Err() != nil || len(t.store.cache.fronts) > maxFronts {
		clear(t.store.cache.fronts)
	}
	t.store.spareChanges = t.changes[:0]
}

// Err returns the first fault of the disk, which voids all that was read.
func (t *Txn) Err() error { return t.stored.err }

// Position is that of the last event, pending ones included.
func (t *Txn) Position() uint64 { return t.head.Position + uint64(len(t.applied)) }

// Floor is what fencing numbers have to be beyond, since the log was last restored.
func (t *Txn) Floor() uint64 { return t.head.Floor }

// Applied returns the pending events, each with the object that it left.
func (t *Txn) Applied() []Applied { return t.applied }

// Size is the length of the pending events and their objects, in bytes.
func (t *Txn) Size() int { return len(t.changes) }

// Wire returns an object in wire form, or nil. Callers must not change it.
func (t *Txn) Wire(ref kinds.Ref) []byte { return t.store.cache.object(&t.stored, ref).wire }

// Get implements views.Rows.
func (t *Txn) Get(ref kinds.Ref) kinds.Object {
	entry := t.store.cache.object(&t.stored, ref)
	if entry.decoded == nil {
		entry.decoded = t.stored.decode(ref.Kind, entry.wire)
	}
	return entry.decoded
}

// own returns a copy of an object for a fold to change.
func (t *Txn) own(ref kinds.Ref) kinds.Object { return t.stored.decode(ref.Kind, t.Wire(ref)) }

// Count implements views.Rows.
func (t *Txn) Count(kind kinds.Kind, mark views.Mark) int {
	return t.store.cache.count(&t.stored, kindMark{kind, mark}) + t.counted[kindMark{kind, mark}]
}

// Tally implements views.Rows.
func (t *Txn) Tally(kind kinds.Kind, prefix views.Mark) map[string]int {
	counts := t.stored.Tally(kind, prefix)
	for counter, difference := range t.counted {
		if rest, found := strings.CutPrefix(string(counter.mark), string(prefix)); found && counter.kind == kind {
			if counts[rest] += difference; counts[rest] == 0 {
				delete(counts, rest)
			}
		}
	}
	return counts
}

// Listed implements views.Rows.
func (t *Txn) Listed(kind kinds.Kind, mark views.Mark) []kinds.Ref {
	pending := t.listed[kindMark{kind, mark}]
	refs := slices.DeleteFunc(t.stored.Listed(kind, mark), func(ref kinds.Ref) bool {
		_, changed := pending[ref]
		return changed
	})
	for ref, present := range pending {
		if present {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b kinds.Ref) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name)) })
	return refs
}

// Record completes a new event's envelope with its object's version and, unless
// it is the first, uid. Then it applies the event. After an error the
// transaction can only be discarded.
func (t *Txn) Record(event *v1.Event, payload proto.Message) (Applied, error) {
	current := t.own(refOf(event))
	event.Version = 1
	if current != nil {
		event.Uid, event.Version = current.GetMetadata().GetUid(), current.GetMetadata().GetVersion()+1
	}
	return t.foldInto(current, event, payload, event.GetPayload())
}

func (t *Txn) fold(event *v1.Event, payload proto.Message, payloadWire []byte) (Applied, error) {
	if _, known := t.store.folds[kinds.Kind(event.GetKind())]; !known {
		return Applied{}, fmt.Errorf("unknown kind %q: %w", event.GetKind(), events.ErrTooNew)
	}
	return t.foldInto(t.own(refOf(event)), event, payload, payloadWire)
}

func (t *Txn) foldInto(current kinds.Object, event *v1.Event, payload proto.Message, payloadWire []byte) (Applied, error) {
	ref := refOf(event)
	before := t.store.marksOf(ref.Kind, current)
	var activity views.Activity
	if describe := t.store.folds[ref.Kind].Activity; describe != nil {
		activity = describe(current, payload)
	}
	t.notePulse(event, activity)
	applied, err := t.store.evolve(current, event, payload)
	if err == nil {
		applied.Position = t.Position() + 1
		applied.Wire, err = codec.Marshal(applied.Object)
	}
	if err == nil && !t.windowless {
		change := changeOf(applied.Position, event, payloadWire)
		change.Object, change.Deleted = applied.Wire, applied.Deleted
		t.changes, err = appendChange(t.changes, change)
	}
	if err = cmp.Or(t.Err(), err); err != nil {
		return Applied{}, fmt.Errorf("%s: %w", ref, err)
	}

	var after views.Marks
	finishers := t.observe(make([]func(), 0, 2), applied)
	t.dirty = true
	if applied.Deleted {
		t.store.cache.put(ref, cached{})
		t.delete(objectKey(ref))
		if bequest := t.store.folds[ref.Kind].Bequest; bequest != nil {
			kind, sum := bequest(views.State{Rows: t}, applied.Object)
			t.counted[kindMark{kind, sum.Mark}] += sum.Amount
		}
	} else {
		t.store.cache.put(ref, cached{wire: applied.Wire, decoded: applied.Object})
		t.set(objectKey(ref), applied.Wire)
		after = t.store.marksOf(ref.Kind, applied.Object)
	}
	t.remark(ref, before, after)
	t.rerank(ref, before.Ranked, after.Ranked)
	for _, finish := range finishers {
		finish()
	}
	t.set(numbered(historyPrefix(ref), applied.Position), historyRow(t.head.Sequence+1, applied.Deleted))
	t.keepPast(applied)
	t.applied = append(t.applied, applied)
	return applied, nil
}

func (t *Txn) remark(ref kinds.Ref, before, after views.Marks) {
	for i, mark := range before.Counted {
		if i >= len(after.Counted) || after.Counted[i] != mark {
			t.counted[kindMark{ref.Kind, mark}]--
		}
	}
	for i, mark := range after.Counted {
		if i >= len(before.Counted) || before.Counted[i] != mark {
			t.counted[kindMark{ref.Kind, mark}]++
		}
	}
	for _, sum := range before.Summed {
		t.counted[kindMark{ref.Kind, sum.Mark}] -= sum.Amount
	}
	for _, sum := range after.Summed {
		t.counted[kindMark{ref.Kind, sum.Mark}] += sum.Amount
	}
	for _, mark := range before.Listed {
		if !slices.Contains(after.Listed, mark) {
			t.list(kindMark{ref.Kind, mark}, ref, false)
		}
	}
	for _, mark := range after.Listed {
		if !slices.Contains(before.Listed, mark) {
			t.list(kindMark{ref.Kind, mark}, ref, true)
		}
	}
}

func (t *Txn) list(index kindMark, ref kinds.Ref, present bool) {
	if t.listed[index] == nil {
		t.listed[index] = map[kinds.Ref]bool{}
	}
	t.listed[index][ref] = present
	if present {
		t.set(index.indexKey(ref), nil)
	} else {
		t.delete(index.indexKey(ref))
	}
}

func (t *Txn) set(key, value []byte) { t.stored.fail(t.batch.Set(key, value, nil)) }
func (t *Txn) delete(key []byte)     { t.stored.fail(t.batch.Delete(key, nil)) }

// Commit stores the transaction and its cursor in one batch, and tells the
// listeners. The log must hold the commit, whose events are the recorded ones.
func (t *Txn) Commit(commit events.Sealed) error {
	head := commit.Head()
	if head.Sequence != t.head.Sequence+1 || head.Position != t.Position() {
		return fmt.Errorf("commit %d ends at position %d, but the views expect commit %d to end at %d",
			head.Sequence, head.Position, t.head.Sequence+1, t.Position())
	}
	t.storeCounts()
	t.storePulses()
	t.storeReceipts(commit)
	t.storeWindow()
	t.set(key(cursorTable), encodeCursor(head))
	if err := t.Err(); err != nil {
		return err
	}
	if err := t.batch.Commit(pebble.NoSync); err != nil {
		return fmt.Errorf("write the views: %w", err)
	}
	t.dirty = false
	t.flagLeftDirty()
	t.store.Clock().Reach(head.Time)
	t.store.feed.publish(head, t.applied, t.changes)
	return nil
}

func (t *Txn) storeCounts() {
	for counter, difference := range t.counted {
		if difference == 0 {
			continue
		}
		count := t.Count(counter.kind, counter.mark)
		if t.store.cache.counts[counter] = count; count > 0 {
			t.set(counter.countKey(), binary.AppendUvarint(nil, uint64(count)))
		} else {
			t.delete(counter.countKey())
		}
	}
	clear(t.counted)
}
