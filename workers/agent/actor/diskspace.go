package actor

import (
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/runtime/launch"
)

// guardDisk has the disk guard watch a program. A sandbox has the files of its checkpoint open, and must not be killed for being saved.
func (m *Manager) guardDisk(run node.Run, options launch.Input) {
	f := folder(options.Folder)
	m.node.GuardDisk(run, options, string(f.checkpoint()), f.staging())
}

// checkFilledDisk keeps a program that has filled the disk from taking more of it at each start.
func (r *runner) checkFilledDisk() error {
	if r.folder.has(markerFilledDisk) && r.node.DiskGuard.Short() {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the program has filled its worker's disk with %d MiB, and does not start again while that is short of room; "+
				"revert or delete the actor, or have the admin make room", disk.Usage(r.folder.data())>>20)
	}
	r.folder.clear(markerFilledDisk)
	return nil
}

// makeRoom drops cached snapshots until a copy of an actor's state fits on the disk, or fails.
// The copy may use half of MinFreeBytes. The other half is for the server's log, which may be on the same disk.
func (m *Manager) makeRoom(size int64) error {
	for {
		free, err := disk.Free(m.node.Dir)
		room := max(0, free-m.config.MinFreeBytes/2)
		if err != nil || size <= room {
			return nil //nolint:nilerr // a disk that cannot be measured fails the write, which says more
		}
		if !m.config.SnapshotCache.DropOldest() {
			return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
				"it takes %d MiB, and the worker's disk has room for %d MiB; the admin has to make room", size>>20, room>>20)
		}
	}
}
