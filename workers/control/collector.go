package control

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/protocol/report"
)

// RunCollector copies the bytes of each snapshot that is COPYING, and erases those of each that is
// DELETING, until ctx ends. One controller does both, so they never run at once for one snapshot.
func (e Env) RunCollector(ctx context.Context, service *fleet.Service) error {
	busy := inState(kinds.Snapshot, v1.Snapshot_COPYING.String(), v1.Snapshot_DELETING.String())
	return e.reconcileEach(ctx, busy, func(ctx context.Context, ref kinds.Ref) (time.Time, error) {
		var snapshot *v1.Snapshot
		err := e.Store.Read(func(s views.State) { snapshot = s.Snapshot(ref.Tenant, ref.Name) })
		state := snapshot.GetStatus().GetState()
		switch {
		case err == nil && state == v1.Snapshot_COPYING:
			err = copySnapshot(ctx, service, snapshot)
		case err == nil && state == v1.Snapshot_DELETING:
			err = blob.UnlessHeld(service.Snapshots.Remove(ctx, fleet.FolderOf(snapshot)))
		default:
			return time.Time{}, err
		}
		if err != nil {
			return time.Time{}, err
		}
		return time.Time{}, report.Deliver(ctx, e.Sender, ref, &v1.ReportSnapshotRequest{Name: ref.Name, State: state})
	})
}

// copySnapshot copies a source that is damaged or missing as it is. A restore then says so.
func copySnapshot(ctx context.Context, service *fleet.Service, snapshot *v1.Snapshot) error {
	source, err := service.Open(ctx, kinds.RefOf(snapshot))
	if apierr.Code(err) == v1.Error_DATA_LOSS {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = service.Snapshots.Store(ctx, fleet.FolderOf(snapshot), snapshot.GetSpec().GetContent().GetScope(), func(to io.Writer) error {
		_, err := io.Copy(to, source)
		return err
	})
	return errors.Join(err, source.Close())
}
