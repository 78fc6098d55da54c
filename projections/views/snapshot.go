package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Snapshots is the fold of snapshots.
func Snapshots() Fold { return foldOf(newSnapshot, updateSnapshot, snapshotKeys) }

// Snapshot reads one snapshot.
func (s State) Snapshot(tenant, name string) *v1.Snapshot {
	return get[*v1.Snapshot](s, kinds.Snapshot.Ref(tenant, name))
}

// SnapshotUsers counts the actors, tags, templates and unfinished copies that need a snapshot.
func (s State) SnapshotUsers(ref kinds.Ref) int {
	key := usesSnapshot(ref.Tenant, ref.Name)
	return s.Count(kinds.Actor, key) + s.Count(kinds.Tag, key) + s.Count(kinds.Template, key) + s.Count(kinds.Snapshot, key)
}

// SnapshotBytes adds up a tenant's snapshots, less those that have expired.
func (s State) SnapshotBytes(tenant string) int { return s.Count(kinds.Snapshot, bytesOf(tenant)) }

// GuestSnapshotBytes is the same for all guests of a shared tenant.
func (s State) GuestSnapshotBytes(host string) int {
	return s.Count(kinds.Snapshot, bytesOfGuests(host))
}

// HasContent reports whether any snapshot that has not expired has the given cache key.
func (s State) HasContent(key string) bool { return s.Count(kinds.Snapshot, withContent(key)) > 0 }

func withContent(key string) Key    { return Key("content/" + key) }
func bytesOf(tenant string) Key     { return Key("bytes/" + tenant) }
func bytesOfGuests(host string) Key { return Key("guest-bytes/" + host) }

func usesSnapshot(tenant, name string) Key { return Key("snapshot/" + tenant + "/" + name) }

func snapshotKeys(snapshot *v1.Snapshot) (keys Keys) {
	keys.released = snapshot.GetStatus().GetState() == v1.Snapshot_DELETING
	if !keys.released {
		addSavedKeys(&keys, snapshot)
		keys.Counted = append(keys.Counted, withContent(snapshot.GetSpec().CacheKey()))
		size := int(snapshot.GetSpec().GetContent().GetSizeBytes())
		keys.Summed = []Sum{{bytesOf(snapshot.GetMetadata().GetTenant()), size}}
		if host := snapshot.GetMetadata().GetLabels()[hostLabel]; host != "" {
			keys.Summed = append(keys.Summed, Sum{bytesOfGuests(host), size})
		}
	}
	addBundleKeys(&keys, snapshot)
	if spec := snapshot.GetSpec(); snapshot.GetStatus().GetNeedsSource() {
		keys.Counted = append(keys.Counted, usesSnapshot(spec.GetSourceTenant(), spec.GetSourceName()))
	}
	return keys
}

// ActorLabel is the label by which an actor's snapshots are selected.
const ActorLabel = "actor"

// hostLabel names the shared tenant whose storage units a snapshot takes.
const hostLabel = "host"

func newSnapshot(e *v1.SnapshotCreated) *v1.Snapshot {
	if e.GetSpec().GetCodeDigest() != "" {
		return newBundle(e)
	}
	status := &v1.SnapshotStatus{State: v1.Snapshot_READY}
	if e.GetSpec().GetSourceName() != "" {
		status.State, status.NeedsSource = v1.Snapshot_COPYING, true
	}
	return &v1.Snapshot{
		Metadata: &v1.Metadata{Labels: map[string]string{ActorLabel: e.GetSpec().GetActor()}},
		Spec:     e.GetSpec(),
		Status:   status,
	}
}

func updateSnapshot(snapshot *v1.Snapshot, event proto.Message) effect {
	switch e := event.(type) {
	case *v1.SnapshotCharged:
		snapshot.Metadata.Labels[hostLabel] = e.GetHost()
		return updated
	case *v1.SnapshotCopied:
		snapshot.Status = &v1.SnapshotStatus{State: v1.Snapshot_READY}
		return updated
	case *v1.SnapshotExpired:
		snapshot.Status.State = v1.Snapshot_DELETING
		return updated
	case *v1.SnapshotDeleted:
		return deleted
	default:
		return updateBundle(snapshot, event)
	}
}
