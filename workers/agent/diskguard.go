package agent

import (
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/diskguard"
	"github.com/roost/roost/workers/runtime/launch"
)

// flagFilledDisk is set once the program has been killed for filling the worker's disk.
const flagFilledDisk flag = "filled-disk"

func (a *Agent) startDiskGuard() {
	a.diskGuard = diskguard.New(diskguard.Config{
		MinimumBytes: a.config.MinFreeBytes, Reclaim: a.config.Cache.DropOldest,
		Free: func() (int64, error) { return disk.Free(a.config.Dir) },
	})
	a.active.Go(func() { a.diskGuard.Run(a.reporting) })
}

// guarded is a program as the disk guard sees it.
type guarded struct {
	*launch.Run
	agent  *Agent
	folder folder
	// dirs are those that it writes to, on the worker's own disk.
	dirs []string
}

// guardDisk leaves out an actor's checkpoints, which it is the worker that writes.
func (a *Agent) guardDisk(run *launch.Run, order launch.Order) {
	program := &guarded{Run: run, agent: a, folder: folder(order.Folder)}
	for _, path := range order.Paths {
		if !path.ReadOnly && disk.SameDisk(path.Host, a.config.Dir) {
			program.dirs = append(program.dirs, path.Host)
		}
	}
	if order.Home == "" {
		program.dirs = append(program.dirs, order.Folder)
	}
	a.diskGuard.Watch(program)
}

func (g *guarded) OpenFiles() map[uint64]int64 {
	sizes := disk.OpenForWriting(g.Pids(), g.agent.config.Dir)
	// A sandbox has the files of its checkpoint open too, and must not be killed for being saved.
	for _, dir := range []string{string(g.folder.checkpoint()), g.folder.aside()} {
		for _, inode := range disk.Inodes(dir) {
			delete(sizes, inode)
		}
	}
	return sizes
}

func (g *guarded) DirectoryBytes() (bytes int64) {
	for _, dir := range g.dirs {
		bytes += min(disk.Usage(dir), quantity.Max)
	}
	return bytes
}

func (g *guarded) Kill() {
	g.KillForDisk()
	_ = g.folder.set(flagFilledDisk) // or else it is killed again when it goes on
	g.agent.config.Logger.Warn("a program was killed for filling the disk", zap.String("uid", filepath.Base(string(g.folder))))
}

// checkDisk keeps a program that has filled the disk from taking more of it at each start.
func (t *tender) checkDisk() error {
	if t.folder.has(flagFilledDisk) && t.agent.diskGuard.Short() {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the program has filled its worker's disk with %d MiB, and does not start again while that is short of room; "+
			"revert or delete the actor, or have the admin make room", disk.Usage(t.folder.data())>>20)
	}
	t.folder.clear(flagFilledDisk)
	return nil
}

// roomToSave refuses a copy of an actor's state that would take the last half of the minimum, which is the log's.
func (a *Agent) roomToSave(bytes int64) error {
	for {
		free, err := disk.Free(a.config.Dir)
		room := max(0, free-a.config.MinFreeBytes/2)
		if err != nil || bytes <= room {
			return nil //nolint:nilerr // a disk that cannot be measured fails the write, which says more
		}
		if !a.config.Cache.DropOldest() {
			return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "it takes %d MiB, and the worker's disk has room for %d MiB; the admin has to make room", bytes>>20, room>>20)
		}
	}
}
