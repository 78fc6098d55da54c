package projections

import (
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// observe shows an event to the folds that follow all kinds, before the transaction has its effect.
// It appends to finishers what they want called after.
func (t *Txn) observe(finishers []func(), applied Applied) []func() {
	for _, fold := range t.store.observers {
		if finish := fold.Observe(observerTxn{t}, applied.Ref, applied.Object, applied.Event); finish != nil {
			finishers = append(finishers, finish)
		}
	}
	return finishers
}

// observerTxn implements views.Txn. It is a type of its own so that the writer cannot change keys.
type observerTxn struct{ *Txn }

func (o observerTxn) SetIndexed(key views.Key, ref kinds.Ref, present bool) {
	o.setIndexed(kindKey{ref.Kind, key}, ref, present)
}

func (o observerTxn) SetOrdered(key views.Key, entry views.Entry, present bool) {
	o.setOrdered(entry.Ref, views.OrderedKey{Key: key, Score: entry.Score}, present)
}

func (o observerTxn) AddToCount(kind kinds.Kind, key views.Key, amount int) {
	o.counted[kindKey{kind, key}] += amount
}

func (o observerTxn) MarkDirty(ref kinds.Ref) {
	dirty := &o.dirtyObjects
	if dirty.queued == nil {
		dirty.queued = map[kinds.Ref]bool{}
	}
	if !dirty.queued[ref] {
		dirty.queued[ref] = true
		dirty.queue = append(dirty.queue, ref)
	}
}

// dirtyObjects are those that a transaction's events may have made out of date, in the order of the events.
type dirtyObjects struct {
	queue  []kinds.Ref
	queued map[kinds.Ref]bool
}

// NextDirty takes one of the objects that folds have marked dirty.
func (t *Txn) NextDirty() (ref kinds.Ref, found bool) {
	dirty := &t.dirtyObjects
	if len(dirty.queue) == 0 {
		return ref, false
	}
	ref, dirty.queue = dirty.queue[0], dirty.queue[1:]
	delete(dirty.queued, ref)
	return ref, true
}

// flagLeftDirty tells listeners of the dirty objects that nobody took, by a flag on the last event of each of their tenants.
func (t *Txn) flagLeftDirty() {
	if len(t.dirtyObjects.queue) == 0 {
		return
	}
	tenants := map[string]bool{}
	for _, ref := range t.dirtyObjects.queue {
		tenants[ref.Tenant] = true
	}
	for i, event := range slices.Backward(t.applied) {
		t.applied[i].LeftDirty = tenants[event.Ref.Tenant]
		delete(tenants, event.Ref.Tenant)
	}
}
