package projections

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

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

	// These are the pending changes of keys. The pending objects are in the store's cache.
	indexed map[kindKey]map[kinds.Ref]bool
	ordered map[kindKey]map[views.Entry]bool
	counted map[kindKey]int // differences
	// grown has the ordered indexes that gained an entry since GrownIndexes was last called.
	grown        []views.Key
	dirtyObjects dirtyObjects

	buckets map[bucketKey]*v1.ActivityRow
	// deletedTenants has the tenants whose stored activity this commit deletes.
	deletedTenants []string

	applied []Applied
	// changes is the commit's row of the change window.
	changes []byte
	// windowless is set in a replay, for a commit whose changes would be trimmed before anyone could read them.
	windowless bool

	// cacheAhead is set while the cache holds what Pebble does not.
	cacheAhead bool

	lastRead events.Sealed
}

// Begin starts the next commit's transaction. There is one at a time.
func (s *Store) Begin() *Txn {
	return &Txn{
		store:   s,
		stored:  reader{source: s.db},
		batch:   s.db.NewBatch(),
		head:    s.Head(),
		changes: s.changesBuffer,
		indexed: map[kindKey]map[kinds.Ref]bool{},
		counted: map[kindKey]int{},
		ordered: map[kindKey]map[views.Entry]bool{},
	}
}

// Discard ends the transaction. After Commit it only frees memory.
func (t *Txn) Discard() {
	_, _ = t.stored.close(), t.batch.Close() // Commit has reported any error that matters
	if t.cacheAhead || t.Err() != nil || t.store.cache.full() {
		t.store.cache.clear()
	}
	if t.cacheAhead || t.Err() != nil || len(t.store.cache.heads) > maxCachedHeads {
		clear(t.store.cache.heads)
	}
	t.store.changesBuffer = t.changes[:0]
}

// Err returns the first error of the disk, which voids all that was read.
func (t *Txn) Err() error { return t.stored.err }

// Position is that of the last event, pending ones included.
func (t *Txn) Position() uint64 { return t.head.Position + uint64(len(t.applied)) }

// RestoreFence is the number that every new fencing number must exceed. It is 0 unless the log was restored from a backup.
func (t *Txn) RestoreFence() uint64 { return t.head.RestoreFence }

// Applied returns the pending events, each with the object that it left.
func (t *Txn) Applied() []Applied { return t.applied }

// Size is the length of the pending events and their objects, in bytes.
func (t *Txn) Size() int { return len(t.changes) }

// own returns a copy of an object for a fold to change.
func (t *Txn) own(ref kinds.Ref) kinds.Object { return t.stored.decode(ref.Kind, t.Wire(ref)) }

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

// fold applies an event that the log has already.
func (t *Txn) fold(event *v1.Event, payload proto.Message, payloadWire []byte) (Applied, error) {
	if _, known := t.store.folds[kinds.Kind(event.GetKind())]; !known {
		return Applied{}, fmt.Errorf("unknown kind %q: %w", event.GetKind(), events.ErrTooNew)
	}
	return t.foldInto(t.own(refOf(event)), event, payload, payloadWire)
}

// foldInto applies an event to the current object, and makes every change of rows that follows from it.
func (t *Txn) foldInto(current kinds.Object, event *v1.Event, payload proto.Message, payloadWire []byte) (Applied, error) {
	ref := refOf(event)
	before := t.store.keysOf(ref.Kind, current)
	var activity views.Activity
	if describe := t.store.folds[ref.Kind].Activity; describe != nil {
		activity = describe(current, payload)
	}
	t.countActivity(event, activity)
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

	var after views.Keys
	finishers := t.observe(make([]func(), 0, 2), applied)
	t.cacheAhead = true
	if applied.Deleted {
		t.store.cache.put(ref, cached{})
		t.delete(objectKey(ref))
		if carryOver := t.store.folds[ref.Kind].CarryOver; carryOver != nil {
			kind, sum := carryOver(views.State{Rows: t}, applied.Object)
			t.counted[kindKey{kind, sum.Key}] += sum.Amount
		}
	} else {
		t.store.cache.put(ref, cached{wire: applied.Wire, decoded: applied.Object})
		t.set(objectKey(ref), applied.Wire)
		after = t.store.keysOf(ref.Kind, applied.Object)
	}
	t.updateKeys(ref, before, after)
	t.updateOrdered(ref, before.Ordered, after.Ordered)
	for _, finish := range finishers {
		finish()
	}
	t.set(numbered(historyPrefix(ref), applied.Position), historyRow(t.head.Sequence+1, applied.Deleted))
	t.storePastCopy(applied)
	t.applied = append(t.applied, applied)
	return applied, nil
}

// updateKeys changes the indexes and counters in which an object's keys before and after an event differ.
func (t *Txn) updateKeys(ref kinds.Ref, before, after views.Keys) {
	for i, name := range before.Counted {
		if i >= len(after.Counted) || after.Counted[i] != name {
			t.counted[kindKey{ref.Kind, name}]--
		}
	}
	for i, name := range after.Counted {
		if i >= len(before.Counted) || before.Counted[i] != name {
			t.counted[kindKey{ref.Kind, name}]++
		}
	}
	for _, sum := range before.Summed {
		t.counted[kindKey{ref.Kind, sum.Key}] -= sum.Amount
	}
	for _, sum := range after.Summed {
		t.counted[kindKey{ref.Kind, sum.Key}] += sum.Amount
	}
	for _, name := range before.Indexed {
		if !slices.Contains(after.Indexed, name) {
			t.setIndexed(kindKey{ref.Kind, name}, ref, false)
		}
	}
	for _, name := range after.Indexed {
		if !slices.Contains(before.Indexed, name) {
			t.setIndexed(kindKey{ref.Kind, name}, ref, true)
		}
	}
}

func (t *Txn) setIndexed(index kindKey, ref kinds.Ref, present bool) {
	if t.indexed[index] == nil {
		t.indexed[index] = map[kinds.Ref]bool{}
	}
	t.indexed[index][ref] = present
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
	t.storeActivity()
	t.storeReceipts(commit)
	t.storeWindow()
	t.set(key(cursorTable), encodeCursor(head))
	if err := t.Err(); err != nil {
		return err
	}
	if err := t.batch.Commit(pebble.NoSync); err != nil {
		return fmt.Errorf("write the views: %w", err)
	}
	t.cacheAhead = false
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
		count := t.Count(counter.kind, counter.name)
		t.store.cache.counts[counter] = count
		if count > 0 {
			t.set(counter.countKey(), binary.AppendUvarint(nil, uint64(count)))
		} else {
			t.delete(counter.countKey())
		}
	}
	clear(t.counted)
}

// Scratch calls try with a transaction that is thrown away afterwards. It has a cache of its
// own and reads the views as of one commit, so any number may run beside the writer's.
func (s *Store) Scratch(try func(*Txn) error) error {
	return s.view(func(r *reader) error {
		head, err := r.head()
		if err != nil {
			return err
		}
		scratch := &Store{config: s.config, folds: s.folds, observers: s.observers, db: s.db, cache: newCache()}
		scratch.feed.head = head
		txn := scratch.Begin()
		txn.stored = reader{source: r.source}
		defer txn.Discard()
		err = try(txn)
		return cmp.Or(txn.Err(), err)
	})
}
