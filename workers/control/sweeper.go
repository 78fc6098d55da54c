package control

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/fleet/desk"
	"github.com/roost/roost/workers/snapshots"
)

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
			// Drafts are dated by the wall clock. One that has jumped ahead must not make those in progress look old.
			ahead := max(0, e.Store.Clock().Read().Skew().Offset)
			err = d.Snapshots.Blobs.RemoveDrafts(ctx, time.Now().Add(-ahead-draftAge))
		}
		return e.Store.Now().Add(interval), blob.UnlessHeld(err)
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
		pending[actor.GetStatus().GetSalvageUpload().GetSnapshot()] = true
	}
	for _, place := range places {
		if tenant, known := tenants[place.Area]; known && !pending[place.Name] && s.Snapshot(tenant, place.Name) == nil {
			found = append(found, place)
		}
	}
	return found
}
