package control

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/blob"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/desk"
	"github.com/roost/roost/workers/internal/report"
	"github.com/roost/roost/workers/internal/snapshots"
)

// RunCollector copies the bytes of each new copy, and erases those of each expired
// snapshot, until ctx ends. One controller does both, so they never cross.
func (e Env) RunCollector(ctx context.Context, d *desk.Desk) error {
	busy := inState(kinds.Snapshot, v1.Snapshot_COPYING.String(), v1.Snapshot_DELETING.String())
	return e.drive(ctx, busy, func(ctx context.Context, ref kinds.Ref) (time.Time, error) {
		var snapshot *v1.Snapshot
		err := e.Store.Read(func(s views.State) { snapshot = s.Snapshot(ref.Tenant, ref.Name) })
		state := snapshot.GetStatus().GetState()
		switch {
		case err == nil && state == v1.Snapshot_COPYING:
			err = copySnapshot(ctx, d, snapshot)
		case err == nil && state == v1.Snapshot_DELETING:
			err = blob.UnlessHeld(d.Snapshots.Remove(ctx, desk.PlaceOf(snapshot)))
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
func copySnapshot(ctx context.Context, d *desk.Desk, snapshot *v1.Snapshot) error {
	source, err := d.Open(ctx, kinds.RefOf(snapshot))
	if apierr.Code(err) == v1.Error_DATA_LOSS {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = d.Snapshots.Store(ctx, desk.PlaceOf(snapshot), snapshot.GetSpec().GetContent().GetScope(), func(to io.Writer) error {
		_, err := io.Copy(to, source)
		return err
	})
	return errors.Join(err, source.Close())
}

// draftAge is far more than any upload takes, or any two clocks differ by.
const draftAge = 24 * time.Hour

// RunSweeper erases what the store holds and the log does not name, such as an upload
// whose attempt was given up: at once, and then at every interval, until ctx ends.
func (e Env) RunSweeper(ctx context.Context, d *desk.Desk, interval time.Duration) error {
	return e.repeat(ctx, func(projections.Applied) bool { return false }, func(ctx context.Context) (time.Time, error) {
		// Listed first: a name that the log does not want afterwards, it never will.
		places, err := d.Snapshots.Places(ctx)
		if err == nil {
			err = d.CatchUp(ctx)
		}
		if err == nil {
			err = e.Store.Read(func(s views.State) { places = unwanted(s, places) })
		}
		for i := 0; i < len(places) && err == nil; i++ {
			err = d.Snapshots.Remove(ctx, places[i])
		}
		if err == nil {
			err = sweepAreas(ctx, d)
		}
		if err == nil {
			err = d.Snapshots.Blobs.RemoveDrafts(ctx, time.Now().Add(-draftAge))
		}
		return time.Now().Add(interval), blob.UnlessHeld(err)
	})
}

// sweepAreas erases those of tenants that are gone: a backup or a late upload has kept them, or a restore brought them.
func sweepAreas(ctx context.Context, d *desk.Desk) error {
	areas, err := d.Snapshots.Blobs.Folders(ctx, "")
	if err == nil {
		err = d.CatchUp(ctx)
	}
	if err == nil {
		areas, err = d.Gone(ctx, slices.DeleteFunc(areas, func(name string) bool { return uuid.Validate(name) != nil }))
	}
	for i := 0; i < len(areas) && err == nil; i++ {
		err = d.Snapshots.Blobs.RemoveFolder(ctx, areas[i])
	}
	return err
}

func unwanted(s views.State, places []snapshots.Place) (found []snapshots.Place) {
	tenants, pending := map[string]string{}, map[string]bool{}
	for _, ref := range s.Listed(kinds.Tenant, views.InState(v1.Tenant_READY.String())) {
		tenants[s.Tenant(ref.Name).GetMetadata().GetUid()] = ref.Name
	}
	for _, actor := range s.SavingActors() {
		pending[actor.GetStatus().GetPendingSnapshot()] = true
	}
	for _, place := range places {
		if tenant, known := tenants[place.Area]; known && !pending[place.Name] && s.Snapshot(tenant, place.Name) == nil {
			found = append(found, place)
		}
	}
	return found
}
