// Package snapshot decides the commands of snapshots. The commands of actors and tags
// make them, and expire those that nothing needs any more.
package snapshot

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Verbs returns the commands of snapshots.
func Verbs() []decision.Verb {
	return append(bundleVerbs(), decision.Rules[*v1.ReportSnapshotRequest]{Internal: true, Decide: report}.Named(subjects.Report))
}

// Usable returns a snapshot that an actor could wake from. It returns NOT_FOUND for one that does not exist or has expired.
func Usable(state views.State, tenant, name string) (*v1.Snapshot, error) {
	snapshot := state.Snapshot(tenant, name)
	if snapshot == nil || snapshot.GetStatus().GetState() == v1.Snapshot_DELETING {
		return nil, kinds.Snapshot.Ref(tenant, name).NotFound()
	}
	if snapshot.GetSpec().GetCodeDigest() != "" {
		return nil, apierr.Precondition("%s is a template's code, and no actor's state", kinds.RefOf(snapshot))
	}
	return snapshot, nil
}

// Create adds a new snapshot of a tenant's to an outcome.
func Create(outcome decision.Outcome, tenant *v1.Tenant, name string, spec *v1.SnapshotSpec) decision.Outcome {
	ref := kinds.Snapshot.Ref(tenant.GetMetadata().GetName(), name)
	outcome = outcome.And(ref, &v1.SnapshotCreated{Spec: spec})
	if host := tenant.GetStatus().GetApplied().GetHost(); host != "" {
		outcome = outcome.And(ref, &v1.SnapshotCharged{Host: host})
	}
	return outcome
}

// Release completes an outcome in which one object stops using the named snapshots: it expires those that nothing else uses.
func Release(state views.State, outcome decision.Outcome, tenant string, names ...string) decision.Outcome {
	for _, name := range names {
		if ref := kinds.Snapshot.Ref(tenant, name); state.SnapshotUsers(ref) == 1 {
			outcome = outcome.And(ref, &v1.SnapshotExpired{})
		}
	}
	return outcome
}

// report records that the server has copied a snapshot from another tenant, or has deleted its bytes.
func report(state views.State, stamp decision.Stamp, request *v1.ReportSnapshotRequest) (outcome decision.Outcome, _ error) {
	snapshot := state.Snapshot(stamp.Ref.Tenant, stamp.Ref.Name)
	switch current := snapshot.GetStatus().GetState(); {
	case snapshot == nil:
		return outcome, stamp.Ref.NotFound()
	case current != request.GetState() || current == v1.Snapshot_READY:
		return outcome, apierr.New(v1.Error_ABORTED, "the report is stale: %s is %s", stamp.Ref, current)
	case current == v1.Snapshot_COPYING:
		outcome = stamp.Record(&v1.SnapshotCopied{})
	default:
		outcome = stamp.Record(&v1.SnapshotDeleted{})
	}
	if spec := snapshot.GetSpec(); snapshot.GetStatus().GetNeedsSource() {
		outcome = Release(state, outcome, spec.GetSourceTenant(), spec.GetSourceName())
	}
	return outcome, nil
}
