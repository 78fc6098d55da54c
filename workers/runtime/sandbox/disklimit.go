//go:build linux

package sandbox

import (
	"fmt"
	"syscall"
	"time"

	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/process"
)

// A data directory is an ordinary directory, on which the kernel enforces no quota. So it is measured at intervals,
// which grow so that measuring takes at most a hundredth of the time.
const (
	measureEvery = 250 * time.Millisecond
	idleRatio    = 100
)

// blockBytes is the unit of a file's count of blocks.
const blockBytes = 512

// diskAllowance is how large the data directory may get, or 0 for no limit. A program that has gone over its limit may
// start again to tidy up, but not to go on growing by a little at each start.
func (s *Sandbox) diskAllowance(dataDir string) (int64, error) {
	if dataDir == "" || s.limits.disk == 0 {
		return 0, nil
	}
	used := disk.Usage(dataDir)
	if used/2 > s.limits.disk {
		return 0, fmt.Errorf("its data directory holds %d MiB, which is over twice its disk limit of %s; revert it to a snapshot",
			used>>20, s.limits.given.GetDisk())
	}
	return max(used, s.limits.disk), nil
}

// watchDisk kills the sandbox once its data directory is larger than the allowance.
func (s *Sandbox) watchDisk(dataDir string, allowance int64) {
	for rest := measureEvery; ; {
		select {
		case <-s.stopped:
			return
		case <-time.After(rest):
		}
		if s.frozen.Load() {
			continue
		}
		began := time.Now()
		if used := disk.Usage(dataDir); used > allowance || used+s.unlinkedBytes() > allowance {
			s.exceeded.CompareAndSwap(nil, &process.Excess{Disk: true, Limit: s.limits.given.GetDisk()})
			s.record.Group.Kill()
			return
		}
		rest = min(max(measureEvery, idleRatio*time.Since(began)), time.Minute)
	}
}

// unlinkedBytes adds up the files that the sandbox has removed from the data directory and still holds open.
func (s *Sandbox) unlinkedBytes() (bytes int64) {
	seen := map[uint64]bool{}
	for _, link := range s.openFiles() {
		var stat syscall.Stat_t
		if syscall.Stat(link, &stat) != nil || stat.Nlink > 0 || seen[stat.Ino] {
			continue
		}
		if name, inside := sandboxPath(link); inside && sandboxes.Within(name, sandboxes.DataDir) {
			seen[stat.Ino] = true
			bytes += stat.Blocks * blockBytes
		}
	}
	return bytes
}
