// Package snapshot decides the commands of snapshots. An actor's commands make
// and expire them.
package snapshot

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reads is the state that these decisions need.
type Reads interface {
	Snapshot(tenant, name string) *v1.Snapshot
}

// Verbs returns the commands of snapshots.
func Verbs[S Reads]() []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.ReportSnapshotErasedRequest]{Internal: true, Decide: erased[S]}.Named(subjects.Report),
	}
}

func erased[S Reads](state S, stamp decision.Stamp, _ *v1.ReportSnapshotErasedRequest) (decision.Outcome, error) {
	snapshot := state.Snapshot(stamp.Ref.Tenant, stamp.Ref.Name)
	if snapshot == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	if snapshot.GetStatus().GetState() != v1.Snapshot_DELETING {
		return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "%s has not expired", stamp.Ref)
	}
	return stamp.Record(&v1.SnapshotDeleted{}), nil
}
