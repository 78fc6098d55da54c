package control

import (
	"context"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/report"
	"github.com/roost/roost/workers/internal/snapshots"
)

// RunCollector erases the bytes of each expired snapshot, until ctx ends.
func (e Env) RunCollector(ctx context.Context, store snapshots.Dir) error {
	return e.drive(ctx, inState(kinds.Snapshot, v1.Snapshot_DELETING.String()), func(ctx context.Context, ref kinds.Ref) (time.Time, error) {
		var snapshot *v1.Snapshot
		err := e.Store.Read(func(s views.State) { snapshot = s.Snapshot(ref.Tenant, ref.Name) })
		if err != nil || snapshot.GetStatus().GetState() != v1.Snapshot_DELETING {
			return time.Time{}, err
		}
		if err := store.Remove(snapshots.Place{Area: snapshot.GetSpec().GetArea(), Name: ref.Name}); err != nil {
			return time.Time{}, err
		}
		return time.Time{}, report.Deliver(ctx, e.Sender, ref, &v1.ReportSnapshotErasedRequest{Name: ref.Name})
	})
}
