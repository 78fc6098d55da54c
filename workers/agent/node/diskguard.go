package node

import (
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/launch"
)

// FilledDiskFile is an empty file that the folder of a program gets when that is killed for filling the worker's disk.
const FilledDiskFile = "filled-disk"

// GuardDisk has the disk guard watch a program until it exits. Files in the exempt directories
// do not count against the program, even if it has them open.
func (n *Node) GuardDisk(run Run, order launch.Input, exempt ...string) {
	program := &guardedProgram{Run: run, node: n, folder: order.Folder, exempt: exempt}
	for _, path := range order.Paths {
		if !path.ReadOnly && disk.SameDisk(path.Host, n.Dir) {
			program.dirs = append(program.dirs, path.Host)
		}
	}
	// An executable has no data directory, and writes to its folder. An actor's folder
	// is left out, since it is the worker that writes the checkpoints there.
	if order.Home == "" {
		program.dirs = append(program.dirs, order.Folder)
	}
	n.DiskGuard.Watch(program)
}

// guardedProgram implements diskguard.Program.
type guardedProgram struct {
	Run
	node   *Node
	folder string
	// dirs are the directories on the worker's own disk that the program writes to.
	dirs   []string
	exempt []string
}

func (g *guardedProgram) OpenFiles() map[uint64]int64 {
	sizes := disk.OpenForWriting(g.Pids(), g.node.Dir)
	for _, dir := range g.exempt {
		for _, inode := range disk.Inodes(dir) {
			delete(sizes, inode)
		}
	}
	return sizes
}

func (g *guardedProgram) DirectoryBytes() (bytes int64) {
	for _, dir := range g.dirs {
		bytes += min(disk.Usage(dir), quantity.Max)
	}
	return bytes
}

func (g *guardedProgram) Kill() {
	g.KillForDisk()
	// Without the file the program may start again, and is then killed again.
	_ = os.WriteFile(filepath.Join(g.folder, FilledDiskFile), nil, 0o600)
	g.node.Logger.Warn("a program was killed for filling the disk", zap.String("uid", filepath.Base(g.folder)))
}
