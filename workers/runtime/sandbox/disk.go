//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/process"
)

// A data directory is an ordinary one, which has no size. So it is measured at intervals,
// which grow if that would take more than a hundredth of the time.
const (
	measureEvery = 250 * time.Millisecond
	restPerWork  = 100
)

// blockBytes is the unit of a file's count of blocks.
const blockBytes = 512

// diskAllowance is 0 for no limit. A program that has gone over its limit may start again
// to tidy up, but not to go on growing by a little at each start.
func (s *Sandbox) diskAllowance(dataDir string) (int64, error) {
	if dataDir == "" || s.limits.disk == 0 {
		return 0, nil
	}
	used := disk.Usage(dataDir)
	if used/2 > s.limits.disk {
		return 0, fmt.Errorf("its data directory holds %d MiB, which is over twice its disk limit of %s; revert it to a snapshot", used>>20, s.limits.given.GetDisk())
	}
	return max(used, s.limits.disk), nil
}

func (s *Sandbox) watchDisk(dataDir string, allowance int64) {
	for rest := measureEvery; ; {
		select {
		case <-s.ended:
			return
		case <-time.After(rest):
		}
		if s.frozen.Load() {
			continue
		}
		began := time.Now()
		if used := disk.Usage(dataDir); used > allowance || used+s.unlinked() > allowance {
			s.over.CompareAndSwap(nil, &process.Excess{Disk: true, Limit: s.limits.given.GetDisk()})
			s.record.Group.Kill()
			return
		}
		rest = min(max(measureEvery, restPerWork*time.Since(began)), time.Minute)
	}
}

// unlinked adds up the files that the sandbox has removed from the data directory and still holds open.
func (s *Sandbox) unlinked() (bytes int64) {
	seen := map[uint64]bool{}
	for _, link := range s.openFiles() {
		var stat syscall.Stat_t
		if syscall.Stat(link, &stat) != nil || stat.Nlink > 0 || seen[stat.Ino] {
			continue
		}
		if name, shown := shownName(link); shown && sandboxes.Within(name, sandboxes.DataDir) {
			seen[stat.Ino], bytes = true, bytes+stat.Blocks*blockBytes
		}
	}
	return bytes
}

// Pids are those of the sandbox's processes on the worker. Any goroutine may call it.
func (s *Sandbox) Pids() []int { return s.record.Group.Processes() }

// Kill ends the sandbox, and does not wait. Any goroutine may call it. Stop must still follow.
func (s *Sandbox) Kill() { s.record.Group.Kill() }

// MemoryBytes is about what a checkpoint would take: the size of the files in which gVisor keeps the sandbox's memory and root.
func (s *Sandbox) MemoryBytes() (bytes int64) {
	seen := map[uint64]bool{}
	for _, link := range s.openFiles() {
		var stat syscall.Stat_t
		target, _ := os.Readlink(link) // it has just been closed
		if strings.HasPrefix(target, "/memfd:") && syscall.Stat(link, &stat) == nil && !seen[stat.Ino] {
			seen[stat.Ino], bytes = true, bytes+stat.Blocks*blockBytes
		}
	}
	return bytes
}
