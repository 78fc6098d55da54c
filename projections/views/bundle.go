package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Bundle returns a tenant's READY snapshot of the code with a digest.
func (s State) Bundle(tenant, digest string) *v1.Snapshot {
	if found := s.Indexed(kinds.Snapshot, hasCode(tenant, digest)); len(found) > 0 {
		return s.Snapshot(tenant, found[0].Name)
	}
	return nil
}

// BundleOf returns the snapshot of a template's code.
func (s State) BundleOf(template *v1.Template) *v1.Snapshot {
	if name := template.GetStatus().GetBundle(); name != "" {
		return s.Snapshot(template.GetMetadata().GetTenant(), name)
	}
	return nil
}

// Bundles counts a tenant's bundles, less those that have expired.
func (s State) Bundles(tenant string) int { return s.Count(kinds.Snapshot, bundlesOf(tenant)) }

// ActorSnapshots counts a tenant's snapshots that are not bundles, less those that have expired.
func (s State) ActorSnapshots(tenant string) int {
	return s.CountInTenant(tenant, kinds.Snapshot) - s.Bundles(tenant)
}

func bundlesOf(tenant string) Key       { return Key("bundles/" + tenant) }
func hasCode(tenant, digest string) Key { return Key("code/" + tenant + "/" + digest) }

// addBundleKeys counts a bundle as a user of itself until its keepUntil, so that it does not expire before a template can
// name it.
func addBundleKeys(keys *Keys, snapshot *v1.Snapshot) {
	ref, status := kinds.RefOf(snapshot), snapshot.GetStatus()
	if digest := snapshot.GetSpec().GetCodeDigest(); digest != "" && status.GetState() == v1.Snapshot_READY {
		keys.Indexed = append(keys.Indexed, hasCode(ref.Tenant, digest))
	}
	if snapshot.GetSpec().GetCodeDigest() != "" && status.GetState() != v1.Snapshot_DELETING {
		keys.Counted = append(keys.Counted, bundlesOf(ref.Tenant))
	}
	if until := status.GetKeepUntil(); until != nil && status.GetState() != v1.Snapshot_DELETING {
		keys.Indexed, keys.Counted = append(keys.Indexed, dueAt(until)), append(keys.Counted, usesSnapshot(ref.Tenant, ref.Name))
	}
}

func newBundle(e *v1.SnapshotCreated) *v1.Snapshot {
	return &v1.Snapshot{
		Metadata: &v1.Metadata{Labels: map[string]string{"scope": "code"}},
		Spec:     e.GetSpec(),
		Status:   &v1.SnapshotStatus{State: v1.Snapshot_UPLOADING},
	}
}

func updateBundle(snapshot *v1.Snapshot, event proto.Message) effect {
	switch e := event.(type) {
	case *v1.BundleStored:
		snapshot.Spec.Content, snapshot.Status.State = e.GetContent(), v1.Snapshot_READY
	case *v1.BundleKept:
		snapshot.Status.KeepUntil = e.GetUntil()
	default:
		return illegal
	}
	return updated
}
