//go:build linux

package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// LimitMemory also keeps the group out of swap. It refuses a limit below what the group cannot give back.
func (g Group) LimitMemory(bytes int64) error {
	limit := strconv.FormatInt(bytes, 10)
	if dir := g.Legacy[memory]; dir != "" {
		return errors.Join(write(dir, "memory.limit_in_bytes", limit), write(dir, "memory.swappiness", "0"))
	}
	noSwap := write(g.Unified, "memory.swap.max", "0")
	if errors.Is(noSwap, fs.ErrNotExist) {
		noSwap = nil // the kernel has no swap
	}
	if err := g.shrinkTo(bytes); err != nil {
		return err
	}
	return errors.Join(write(g.Unified, "memory.max", limit), write(g.Unified, "memory.oom.group", "1"), noSwap)
}

// shrinkTo reclaims through memory.high, which never kills. Version 2 kills a group whose memory.max is set below its use.
func (g Group) shrinkTo(bytes int64) (err error) {
	if g.memoryUse() > bytes {
		err = write(g.Unified, "memory.high", strconv.FormatInt(bytes, 10))
	}
	// This is always written, since an earlier worker may have died between the two writes.
	err = errors.Join(err, write(g.Unified, "memory.high", "max"))
	if used := g.memoryUse(); err == nil && used > bytes {
		return fmt.Errorf("it holds %d bytes, which is more than its limit of %d", used, bytes)
	}
	return err
}

func (g Group) memoryUse() int64 {
	used, _ := strconv.ParseInt(strings.Join(words(g.Unified, "memory.current"), ""), 10, 64) // then it has no controller
	return used
}

// LimitCPU takes thousandths of a core, or 0 for no limit.
func (g Group) LimitCPU(milli int64) error {
	const periodMicros = 100_000 // the kernel's default
	quota, dir := strconv.FormatInt(milli*periodMicros/1000, 10), g.Legacy[cpu]
	switch {
	case dir != "" && milli == 0:
		return write(dir, "cpu.cfs_quota_us", "-1")
	case dir != "":
		return write(dir, "cpu.cfs_quota_us", quota)
	case milli == 0:
		quota = "max"
	}
	return write(g.Unified, "cpu.max", fmt.Sprint(quota, " ", periodMicros))
}

// LimitTasks bounds processes and threads together.
func (g Group) LimitTasks(tasks int) error {
	return write(cmp.Or(g.Legacy[pids], g.Unified), "pids.max", strconv.Itoa(tasks))
}

// LostLimits reports whether a group that had a limit on tasks has none now. All limits go when their controllers are switched off.
func (g Group) LostLimits() bool {
	return slices.Equal(words(cmp.Or(g.Legacy[pids], g.Unified), "pids.max"), []string{"max"})
}

// MemoryWatch sees to it that a group which runs out of memory ends as a whole.
type MemoryWatch struct {
	group Group
	// events is nil in version 2, where the kernel does that.
	events *os.File
	fired  atomic.Bool
}

// WatchMemory returns a watch that the caller must close before it removes the group.
func (g Group) WatchMemory() (*MemoryWatch, error) {
	w, dir := &MemoryWatch{group: g}, g.Legacy[memory]
	if dir == "" {
		return w, nil
	}
	control, err := os.Open(filepath.Join(dir, "memory.oom_control"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }() // it was only read
	events, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	w.events = os.NewFile(uintptr(events), "oom events")
	if err := write(dir, "cgroup.event_control", fmt.Sprint(events, " ", control.Fd())); err != nil {
		return nil, errors.Join(err, w.events.Close())
	}
	go func() {
		// The event also comes when a group further up runs out, which this one may survive.
		for buffer := make([]byte, 8); ; {
			if _, err := w.events.Read(buffer); err != nil {
				return
			}
			if failed, _ := os.ReadFile(filepath.Join(dir, "memory.failcnt")); string(failed) != "0\n" && len(failed) > 0 {
				w.fired.Store(true)
				g.Kill()
			}
		}
	}()
	return w, nil
}

// RanOut reports whether the group was ended for want of memory.
func (w *MemoryWatch) RanOut() bool {
	if dir := w.group.Legacy[memory]; dir != "" {
		return w.fired.Load() || count(dir, "memory.oom_control", "oom_kill") > 0
	}
	return count(w.group.Unified, "memory.events", "oom_kill") > 0
}

// Close ends the watch.
func (w *MemoryWatch) Close() {
	if w.events != nil {
		_ = w.events.Close() // nothing is written to it
	}
}
