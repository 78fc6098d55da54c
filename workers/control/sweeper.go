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
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/snapshots"
)

// tempFileAge is the age at which a temporary file counts as abandoned. It is far more
// than any upload takes, or any two clocks differ by.
const tempFileAge = 24 * time.Hour

// RunSweeper erases what the store holds and the log does not name, such as an upload
// whose attempt was given up: at once, and then at every interval, until ctx ends.
func (e Env) RunSweeper(ctx context.Context, service *fleet.Service, interval time.Duration) error {
	return runPasses(ctx, e.Store, e.Logger, func(projections.Applied) bool { return false }, func(ctx context.Context) (time.Time, error) {
		// The store is listed before the views are read. A snapshot is logged before its upload begins,
		// so a listed folder that the log does not name is safe to erase.
		folders, err := service.Snapshots.Folders(ctx)
		if err == nil {
			err = service.CatchUp(ctx)
		}
		if err == nil {
			err = e.Store.Read(func(s views.State) { folders = unwanted(s, folders) })
		}
		for i := 0; i < len(folders) && err == nil; i++ {
			err = service.Snapshots.Remove(ctx, folders[i])
		}
		if err == nil {
			err = sweepTenantPrefixes(ctx, service)
		}
		if err == nil {
			// Temporary files are dated by the wall clock. One that has jumped ahead must not make those in progress look old.
			ahead := max(0, e.Store.Clock().Read().Skew().Offset)
			err = service.Snapshots.Blobs.RemoveIncomplete(ctx, time.Now().Add(-ahead-tempFileAge))
		}
		return e.Store.Now().Add(interval), blob.UnlessHeld(err)
	})
}

// sweepTenantPrefixes erases the folders of tenants that are gone. A backup or a late upload
// has kept them, or a restore has brought them back.
func sweepTenantPrefixes(ctx context.Context, service *fleet.Service) error {
	prefixes, err := service.Snapshots.Blobs.Folders(ctx, "")
	if err == nil {
		err = service.CatchUp(ctx)
	}
	if err == nil {
		prefixes, err = service.Gone(ctx, slices.DeleteFunc(prefixes, func(name string) bool { return uuid.Validate(name) != nil }))
	}
	for i := 0; i < len(prefixes) && err == nil; i++ {
		err = service.Snapshots.Blobs.RemoveFolder(ctx, prefixes[i])
	}
	return err
}

// unwanted returns the folders of ready tenants that no snapshot and no save in progress names.
func unwanted(s views.State, folders []snapshots.Folder) (found []snapshots.Folder) {
	tenants, pending := map[string]string{}, map[string]bool{}
	for _, ref := range s.Indexed(kinds.Tenant, views.InState(v1.Tenant_READY.String())) {
		tenants[s.Tenant(ref.Name).GetMetadata().GetUid()] = ref.Name
	}
	for _, actor := range s.SavingActors() {
		pending[actor.GetStatus().GetPendingSnapshot()] = true
		pending[actor.GetStatus().GetSalvageUpload().GetSnapshot()] = true
	}
	for _, folder := range folders {
		if tenant, known := tenants[folder.TenantPrefix]; known && !pending[folder.Name] && s.Snapshot(tenant, folder.Name) == nil {
			found = append(found, folder)
		}
	}
	return found
}
