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
const Revision = 4

// Mark names an index, an ordered index or a counter of one kind.
type Mark string

// InState is the key that every object has for its status.state.
func InState(state string) Mark { return Mark("state/" + state) }

// InStateOf counts a tenant's objects by their status.state.
func InStateOf(tenant, state string) Mark { return Mark("states/" + tenant + "/" + state) }

// DuePrefix starts the index keys of timers. They sort by time.
const DuePrefix = "due/"

// dueAt is the key of an object that the server has to look at again at a time.
func dueAt(due *timestamppb.Timestamp) Mark {
	return Mark(fmt.Sprintf("%s%020d", DuePrefix, due.AsTime().UnixMicro()))
}

func inTenant(tenant string) Mark { return Mark("tenant/" + tenant) }

// Marks say which indexes and counters one object is in, beyond those for its state.
type Marks struct {
	// Listed puts the object in indexes, which are sorted by tenant and name.
	Listed []Mark
	// Counted adds 1 to counters.
	Counted []Mark
	// Summed adds other amounts to counters.
	Summed []Sum
	// Ranked puts the object in ordered indexes.
	Ranked []Rank
	// released is for an object that no longer counts among what its tenant holds.
	released bool
}

// Rank is an object's key in an ordered index, which is read from its head.
type Rank struct {
	Line Mark
	// At sorts the index, lowest first. It is mostly a time, in microseconds.
	At int64
}

// Ranked is an object in an ordered index, with its score.
type Ranked struct {
	At  int64
	Ref kinds.Ref
}

// Sum is an amount that an object adds to a counter.
type Sum struct {
	Mark   Mark
	Amount int
}

// Fold turns the events of one kind into objects.
type Fold struct {
	Kind kinds.Kind
	// Apply may change current, which is nil before the first event. It sets all
	// but the metadata that the envelope holds. The update time of current is the event's.
	Apply func(current kinds.Object, event proto.Message) (next kinds.Object, deleted bool, err error)
	// Marks returns an object's keys. It must depend on nothing else.
	Marks func(kinds.Object) Marks
	// RestState is the state of nearly all objects, if the kind has one. It gets no
	// index, since a list finds them as quickly without.
	RestState string
	// Complete, if set, adds to an object that a query returns what changes too often to be stored in it.
	Complete func(State, kinds.Object)
	// Bequest, if set, is what an object leaves for good in a counter when it is deleted. The counter may be of another kind.
	Bequest func(State, kinds.Object) (kinds.Kind, Sum)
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
	SetIndexed(key Mark, ref kinds.Ref, present bool)
	// SetOrdered adds an entry to an ordered index, or removes it.
	SetOrdered(key Mark, entry Ranked, present bool)
	AddToCount(kind kinds.Kind, key Mark, amount int)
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

// fate is what an event does to an object that exists.
type fate int

const (
	// illegal is the zero value, so that an event which a fold does not list is refused.
	illegal fate = iota
	updated
	deleted
)

// foldOf builds a Fold from a kind's first event C and its later ones. The function for keys may be nil.
func foldOf[T kinds.Object, C proto.Message](create func(C) T, update func(T, proto.Message) fate, keys func(T) Marks) Fold {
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
		Marks: func(current kinds.Object) (all Marks) {
			if object, ok := current.(T); ok && keys != nil {
				all = keys(object)
			}
			addSecretMarks(&all, current)
			if tenanted && !all.released {
				all.Counted = append(all.Counted, inTenant(current.GetMetadata().GetTenant()))
			}
			return all
		},
	}
}
