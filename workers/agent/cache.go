package agent

import (
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxKeysPerCall keeps one call of Server.Gone well below the largest message.
const maxKeysPerCall = 4096

// SnapshotExpired has the agent erase its copy of a snapshot, if it has one. It never blocks.
func (a *Agent) SnapshotExpired(snapshot *v1.SnapshotSpec) {
	a.inBackground(func() { a.config.Cache.Drop(snapshot) })
}

// TenantDeleted has the agent erase what it has cached for tenants that no longer exist. It never blocks.
func (a *Agent) TenantDeleted() {
	a.actors.DropPrestarts()
	a.inBackground(a.sweepCaches)
}

// sweepCaches erases the snapshots that have expired, and the code and images of deleted tenants.
// It asks the server, since the worker may have been away when that happened.
func (a *Agent) sweepCaches() {
	cached := slices.Concat(a.config.Cache.Keys(), a.config.BundleCache.Tenants(), a.node.Launcher.ImageTenants())
	for keys := range slices.Chunk(cached, maxKeysPerCall) {
		gone, _ := a.config.Server.Gone(a.node.Reporting, keys) // the next Sync asks again
		a.config.Cache.DropKeys(gone)
		a.config.BundleCache.DropTenants(gone)
		a.node.Launcher.DropImages(gone)
	}
}
