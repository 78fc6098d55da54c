package views

import (
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ForksOf is the ordered index of the actors that were forked or cloned from the one with a uid, oldest first. It can be
// counted.
func ForksOf(actorUID string) Key { return Key("forks/" + actorUID) }

// SavedBy returns up to limit of the snapshots that an actor has made, newest first.
func (s State) SavedBy(actorUID string, limit int) []*v1.Snapshot {
	// Asking for more than there are would walk over the deleted keys of all that have expired.
	return headObjects[*v1.Snapshot](s, kinds.Snapshot, savedBy(actorUID), min(limit, s.Count(kinds.Snapshot, savedBy(actorUID))))
}

// TagsOf returns up to limit of a snapshot's tags, by name.
func (s State) TagsOf(snapshot kinds.Ref, limit int) []*v1.Tag {
	return headObjects[*v1.Tag](s, kinds.Tag, usesSnapshot(snapshot.Tenant, snapshot.Name), limit)
}

// PendingForks returns the forks that wait for a snapshot of the actor with a uid.
func (s State) PendingForks(actorUID string) []*v1.Actor {
	return indexedObjects[*v1.Actor](s, kinds.Actor, pendingForksOf(actorUID))
}

func pendingForksOf(actorUID string) Key { return "pending/" + ForksOf(actorUID) }

func savedBy(actorUID string) Key { return Key("saved/" + actorUID) }

// createTimeScore is the score that orders objects by their create time.
func createTimeScore(object kinds.Object) int64 {
	return object.GetMetadata().GetCreateTime().AsTime().UnixMicro()
}

func addForkKeys(keys *Keys, actor *v1.Actor) {
	if status := actor.GetStatus(); status.AwaitsParent() {
		keys.Indexed = append(keys.Indexed, pendingForksOf(status.GetOrigin().GetActorUid()))
	}
	if origin := actor.GetStatus().GetOrigin(); origin != nil {
		index := ForksOf(origin.GetActorUid())
		keys.Counted = append(keys.Counted, index)
		keys.Ordered = append(keys.Ordered, OrderedKey{Key: index, Score: createTimeScore(actor)})
	}
}

func addSavedKeys(keys *Keys, snapshot *v1.Snapshot) {
	index := savedBy(snapshot.GetSpec().GetActorUid())
	keys.Counted = append(keys.Counted, index)
	keys.Ordered = append(keys.Ordered, OrderedKey{Key: index, Score: -createTimeScore(snapshot)})
}

func tagEntry(tag *v1.Tag) OrderedKey {
	return OrderedKey{Key: usesSnapshot(tag.GetMetadata().GetTenant(), tag.GetSpec().GetSnapshot())}
}
