// Package views says what the log's events mean: one pure fold for each kind, the
// keys by which objects are found and counted, and typed reads of the result.
// The writer and replay use the same folds.
package views

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
)

// Revision rises whenever a fold or a key gives another result for the same
// events. Stored views of another revision are rebuilt.
const Revision = 5

// Key names an index, an ordered index or a counter of one kind.
type Key string

// InState is the key that every object has for its status.state.
func InState(state string) Key { return Key("state/" + state) }

// InStateOf counts a tenant's objects by their status.state.
func InStateOf(tenant, state string) Key { return Key("states/" + tenant + "/" + state) }

// DuePrefix starts the index keys of timers. They sort by time.
const DuePrefix = "due/"

// dueAt is the key of an object that the server has to look at again at a time.
func dueAt(due *timestamppb.Timestamp) Key {
	return Key(fmt.Sprintf("%s%020d", DuePrefix, due.AsTime().UnixMicro()))
}

func inTenant(tenant string) Key { return Key("tenant/" + tenant) }

// Keys say which indexes and counters one object is in, beyond those for its state.
type Keys struct {
	// Indexed puts the object in indexes, which are sorted by tenant and name.
	Indexed []Key
	// Counted adds 1 to counters.
	Counted []Key
	// Summed adds other amounts to counters.
	Summed []Sum
	// Ordered puts the object in ordered indexes.
	Ordered []OrderedKey
	// released is for an object that no longer counts among what its tenant holds.
	released bool
}

// OrderedKey is an object's key in an ordered index, which is read from its head.
type OrderedKey struct {
	Key Key
	// Score sorts the index, lowest first. It is mostly a time, in microseconds.
	Score int64
}

// Entry is an object in an ordered index, with its score.
type Entry struct {
	Score int64
	Ref   kinds.Ref
}

// Sum is an amount that an object adds to a counter.
type Sum struct {
	Key    Key
	Amount int
}

// Fold turns the events of one kind into objects.
type Fold struct {
	Kind kinds.Kind
	// Apply may change current, which is nil before the first event. It sets all
	// but the metadata that the envelope holds. The update time of current is the event's.
	Apply func(current kinds.Object, event proto.Message) (next kinds.Object, deleted bool, err error)
	// Keys returns an object's keys. It must depend on nothing else.
	Keys func(kinds.Object) Keys
	// RestState is the state of nearly all objects, if the kind has one. It gets no
	// index, since a list finds them as quickly without.
	RestState string
	// Complete, if set, adds to an object that a query returns what changes too often to be stored in it.
	Complete func(State, kinds.Object)
	// CarryOver, if set, is what an object leaves for good in a counter when it is deleted. The counter may be of another kind.
	CarryOver func(State, kinds.Object) (kinds.Kind, Sum)
	// Observe, if set, sees the events of every kind, to keep index keys that follow from more than one object. It is called
	// before the transaction has the event's effect, with the object as the event leaves it. Finish, unless nil, is called after.
	Observe func(txn Txn, ref kinds.Ref, object kinds.Object, event proto.Message) (finish func())
	// Activity, if set, says what the kind's events add to the activity charts.
	Activity ActivityFunc
}

// Txn is the rows of a transaction, with the means for a fold's Observe to change its own keys.
type Txn interface {
	Rows
	// SetIndexed adds an object to an index, or removes it.
	SetIndexed(key Key, ref kinds.Ref, present bool)
	// SetOrdered adds an entry to an ordered index, or removes it.
	SetOrdered(key Key, entry Entry, present bool)
	AddToCount(kind kinds.Kind, key Key, amount int)
	// MarkDirty has the writer refresh an object at the end of the batch.
	MarkDirty(kinds.Ref)
}

// ActivityFunc gets an event and its object as it was before, which is nil for a first event.
type ActivityFunc func(before kinds.Object, event proto.Message) Activity

// Activity is what an event means for the activity charts, beyond the command that they count for every kind.
type Activity struct {
	// WakeRequestTime is set if the event completes a wake that was asked for at that time.
	WakeRequestTime *timestamppb.Timestamp
	// TenantDeleted is set if the event's object is a tenant whose figures must go.
	TenantDeleted bool
}

// effect is what an event does to an object that exists.
type effect int

const (
	// illegal is the zero value, so that an event which a fold does not list is refused.
	illegal effect = iota
	updated
	deleted
)

// foldOf builds a Fold from a kind's first event C and its later ones. The function for keys may be nil.
func foldOf[T kinds.Object, C proto.Message](create func(C) T, update func(T, proto.Message) effect, keys func(T) Keys) Fold {
	var none T
	kind := kinds.Of(none)
	tenanted := !kind.Global()
	return Fold{
		Kind: kind,
		Apply: func(current kinds.Object, event proto.Message) (kinds.Object, bool, error) {
			object, exists := current.(T)
			if !exists {
				first, ok := event.(C)
				if !ok {
					return nil, false, fmt.Errorf("%s cannot be the first event of a %s", kinds.TypeOf(event), kind)
				}
				return create(first), false, nil
			}
			result := update(object, event)
			if result == illegal {
				state, _ := kind.Status(object)
				return nil, false, fmt.Errorf("%s cannot happen to a %s in state %q", kinds.TypeOf(event), kind, state)
			}
			return object, result == deleted, nil
		},
		Keys: func(current kinds.Object) (all Keys) {
			if object, ok := current.(T); ok && keys != nil {
				all = keys(object)
			}
			addSecretKeys(&all, current)
			if tenanted && !all.released {
				all.Counted = append(all.Counted, inTenant(current.GetMetadata().GetTenant()))
			}
			return all
		},
	}
}
