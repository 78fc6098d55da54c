package agent

import (
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxKeysAsked keeps one question to the server well below the largest message.
const maxKeysAsked = 4096

// SnapshotExpired has the agent erase its copy of a snapshot, if it has one. It never blocks.
func (a *Agent) SnapshotExpired(snapshot *v1.SnapshotSpec) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.active.Go(func() { a.config.Cache.Drop(snapshot) })
	}
}

// sweepCache erases the snapshots that have expired, and the code of deleted tenants, while the worker was not told.
func (a *Agent) sweepCache() {
	for keys := range slices.Chunk(slices.Concat(a.config.Cache.Keys(), a.config.Shelf.Areas(), a.launcher.ImageAreas()), maxKeysAsked) {
		gone, _ := a.config.Server.Gone(a.reporting, keys) // it asks again when it next joins
		a.config.Cache.DropKeys(gone)
		a.config.Shelf.DropAreas(gone)
		a.launcher.DropImages(gone)
	}
}
