package projections

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Applied is an event's effect. Listeners share it, so none may change it.
type Applied struct {
	Position uint64
	Ref      kinds.Ref
	Type     kinds.EventType
	// Object is as the event left it, even if the event deleted it.
	Object  kinds.Object
	Wire    []byte
	Deleted bool
	// Event is the payload.
	Event       proto.Message
	Traceparent string
	// LeftDirty is set if the commit marked more of the tenant's objects dirty than it refreshed.
	LeftDirty bool
}

// evolve applies one event to an object, which it may change, and fills in the
// metadata that is the same for all kinds.
func (s *Store) evolve(current kinds.Object, event *v1.Event, payload proto.Message) (Applied, error) {
	ref := refOf(event)
	known := &v1.Metadata{Uid: event.GetUid(), CreateTime: event.GetTime()}
	if current != nil {
		known = current.GetMetadata()
	}
	if event.GetUid() != known.GetUid() || event.GetVersion() != known.GetVersion()+1 {
		return Applied{}, fmt.Errorf("%s is version %d of %s, but the views hold version %d of %s",
			event.GetType(), event.GetVersion(), event.GetUid(), known.GetVersion(), known.GetUid())
	}
	known.UpdateTime = event.GetTime() // this is how a fold knows the time
	next, deleted, err := s.folds[ref.Kind].Apply(current, payload)
	if err != nil {
		return Applied{}, err
	}
	metadata := next.GetMetadata()
	metadata.Tenant, metadata.Name, metadata.Uid, metadata.Version = ref.Tenant, ref.Name, event.GetUid(), event.GetVersion()
	metadata.CreateTime, metadata.UpdateTime = known.GetCreateTime(), event.GetTime()
	return Applied{
		Ref: ref, Type: kinds.EventType(event.GetType()), Object: next, Deleted: deleted,
		Event: payload, Traceparent: event.GetTraceparent(),
	}, nil
}

// keysOf adds the keys that every kind has to those of its fold.
func (s *Store) keysOf(kind kinds.Kind, object kinds.Object) views.Keys {
	if object == nil {
		return views.Keys{}
	}
	keys := s.folds[kind].Keys(object)
	state, _ := kind.Status(object)
	inState := views.InState(state)
	keys.Counted = append(keys.Counted, inState)
	if tenant := object.GetMetadata().GetTenant(); tenant != "" && state != "" {
		keys.Counted = append(keys.Counted, views.InStateOf(tenant, state))
	}
	if state != s.folds[kind].RestState {
		keys.Indexed = append(keys.Indexed, inState)
	}
	return keys
}

func refOf(event *v1.Event) kinds.Ref {
	return kinds.Kind(event.GetKind()).Ref(event.GetTenant(), event.GetName())
}
