package views

import (
	"cmp"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Items is the fold of items.
func Items() Fold {
	fold := foldOf(newItem, updateItem, itemKeys)
	fold.RestState = v1.Item_AVAILABLE.String()
	return fold
}

// Item reads one item.
func (s State) Item(tenant, name string) *v1.Item {
	return get[*v1.Item](s, kinds.Item.Ref(tenant, name))
}

// itemRequiredState has the events that can happen in only one state. This is what ensures that no item is leased twice.
var itemRequiredState = map[kinds.EventType]v1.Item_State{
	"ItemLeased":   v1.Item_AVAILABLE,
	"ItemMoved":    v1.Item_AVAILABLE,
	"ItemDeleted":  v1.Item_AVAILABLE,
	"ItemRenewed":  v1.Item_LEASED,
	"ItemReleased": v1.Item_LEASED,
}

func newItem(e *v1.ItemCreated) *v1.Item {
	status := &v1.ItemStatus{
		State: v1.Item_AVAILABLE, Type: e.GetType(), Phase: e.GetPhase(), TouchTime: e.GetTime(), Dynamic: e.GetDynamic(),
		Owner: e.GetOwner(), Fence: e.GetFence(), ExpireTime: e.GetExpireTime(),
	}
	if e.GetOwner() != "" {
		status.State = v1.Item_LEASED
	}
	status.UserData = MergeUserData(e.GetSpec().GetInitialUserData(), e.GetUserData())
	return &v1.Item{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec(), Status: status}
}

// MergeUserData returns user data with changes, in which an empty value deletes its key.
func MergeUserData(current, changes map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, current)
	maps.Copy(merged, changes)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	return merged
}

func updateItem(item *v1.Item, event proto.Message) effect {
	s := item.GetStatus()
	if needed, limited := itemRequiredState[kinds.TypeOf(event)]; limited && needed != s.GetState() {
		return illegal
	}
	switch e := event.(type) {
	case *v1.ItemLeased:
		s.State, s.Owner, s.Phase, s.Fence, s.TouchTime = v1.Item_LEASED, e.GetOwner(), e.GetPhase(), e.GetFence(), e.GetTime()
		s.Ttl, s.Parent, s.Chore, s.Address, s.RetryTime = e.GetTtl(), e.GetParent(), e.GetChore(), e.GetAddress(), nil
	case *v1.ItemRenewed:
		s.TouchTime, s.Ttl = e.GetTime(), cmp.Or(e.GetTtl(), s.GetTtl())
	case *v1.ItemUserDataChanged:
		s.UserData = MergeUserData(s.GetUserData(), e.GetUserData())
	case *v1.ItemReleased:
		s.State, s.Owner, s.Phase, s.TouchTime, s.ExpireTime = v1.Item_AVAILABLE, "", e.GetPhase(), e.GetTime(), e.GetExpireTime()
		s.Ttl, s.Parent, s.Chore, s.Address = nil, "", nil, ""
		if e.GetPhase() == v1.PhaseFree {
			s.Failures, s.Message, s.RetryTime = 0, "", nil
		}
	case *v1.ItemMoved:
		s.Phase, s.TouchTime, s.RetryTime = e.GetPhase(), e.GetTime(), nil
	case *v1.ItemChoreFailed:
		s.Failures, s.Message, s.RetryTime = s.GetFailures()+1, e.GetFailure(), e.GetRetryTime()
	case *v1.ItemActorReplaced:
		s.Actor = e.GetActor()
	case *v1.ItemReclassified:
		s.Dynamic, s.Leaving = e.GetDynamic(), e.GetLeaving()
	case *v1.ItemDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}
