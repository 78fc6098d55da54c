package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Snapshots is the fold of snapshots.
func Snapshots() Fold { return foldOf(newSnapshot, updateSnapshot, nil) }

// Snapshot reads one snapshot.
func (s State) Snapshot(tenant, name string) *v1.Snapshot {
	return get[*v1.Snapshot](s, kinds.Snapshot.Ref(tenant, name))
}

// ActorLabel is the label by which an actor's snapshots are selected.
const ActorLabel = "actor"

func newSnapshot(e *v1.SnapshotCreated) *v1.Snapshot {
	return &v1.Snapshot{
		Metadata: &v1.Metadata{Labels: map[string]string{ActorLabel: e.GetSpec().GetActor()}},
		Spec:     e.GetSpec(),
		Status:   &v1.SnapshotStatus{State: v1.Snapshot_READY},
	}
}

func updateSnapshot(snapshot *v1.Snapshot, event proto.Message) fate {
	switch event.(type) {
	case *v1.SnapshotExpired:
		snapshot.Status.State = v1.Snapshot_DELETING
		return updated
	case *v1.SnapshotDeleted:
		return deleted
	default:
		return illegal
	}
}
