package snapshot

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// A bundle is a template's code, stored as a snapshot. It is logged before its bytes are stored, so that the quota
// refuses it early and the sweeper leaves its files alone. It expires unless a template names it in time.

func bundleVerbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.ReserveBundleRequest]{Internal: true, Decide: reserve}.Named(subjects.Reserve),
		decision.Rules[*v1.FinishBundleRequest]{Internal: true, Decide: finish}.Named(subjects.Finish),
		decision.Rules[*v1.ExpireBundleRequest]{Internal: true, Decide: expire}.Named(subjects.Expire),
	}
}

// reserve creates a bundle if the request has a size. Without one it extends the time for which an existing bundle is kept.
func reserve(state views.State, stamp decision.Stamp, request *v1.ReserveBundleRequest) (decision.Outcome, error) {
	ref, tenant := stamp.Ref, state.Tenant(stamp.Ref.Tenant)
	kept := &v1.BundleKept{Until: timestamppb.New(stamp.Time.Add(request.GetKeep().AsDuration()))}
	if err := rules.RequireReady(ref.Tenant, tenant); err != nil {
		return decision.Outcome{}, err
	}
	switch existing := state.Snapshot(ref.Tenant, ref.Name); {
	case request.GetSizeBytes() == 0 && existing.GetStatus().GetState() == v1.Snapshot_READY:
		return stamp.Record(kept), nil
	case request.GetSizeBytes() == 0:
		return decision.Outcome{}, ref.NotFound()
	case existing != nil:
		return decision.Outcome{}, ref.AlreadyExists()
	}
	err := cmp.Or(rules.BundleQuota.Check(tenant, 1, state.Bundles), rules.RoomForSnapshots(state, tenant, int(request.GetSizeBytes())))
	if err != nil {
		return decision.Outcome{}, err
	}
	return Create(decision.Outcome{}, tenant, ref.Name, &v1.SnapshotSpec{
		Area: tenant.GetMetadata().GetUid(), CodeDigest: request.GetDigest(),
		Content: &v1.SnapshotContent{Scope: v1.SnapshotSpec_CODE, SizeBytes: request.GetSizeBytes()},
	}).And(ref, kept), nil
}

// finish ends an upload. A request without content means that the upload failed.
func finish(state views.State, stamp decision.Stamp, request *v1.FinishBundleRequest) (decision.Outcome, error) {
	switch {
	case state.Snapshot(stamp.Ref.Tenant, stamp.Ref.Name).GetStatus().GetState() != v1.Snapshot_UPLOADING:
		return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "the upload of %s has been given up", stamp.Ref)
	case request.GetContent() == nil:
		return stamp.Record(&v1.SnapshotExpired{}), nil
	default:
		return stamp.Record(&v1.BundleStored{Content: request.GetContent()}), nil
	}
}

func expire(state views.State, stamp decision.Stamp, _ *v1.ExpireBundleRequest) (decision.Outcome, error) {
	if stamp.Time.Before(state.Snapshot(stamp.Ref.Tenant, stamp.Ref.Name).GetStatus().GetKeepUntil().AsTime()) {
		return decision.Outcome{}, nil
	}
	return StopKeeping(state, stamp), nil
}

// StopKeeping ends the time for which an uploaded bundle is kept, so that it expires unless a template names it. It does
// nothing to any other snapshot.
func StopKeeping(state views.State, stamp decision.Stamp) decision.Outcome {
	status := state.Snapshot(stamp.Ref.Tenant, stamp.Ref.Name).GetStatus()
	if status.GetKeepUntil() == nil || status.GetState() == v1.Snapshot_DELETING {
		return decision.Outcome{}
	}
	return Release(state, stamp.Record(&v1.BundleKept{}), stamp.Ref.Tenant, stamp.Ref.Name)
}
