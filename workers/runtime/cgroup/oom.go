//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// MemoryWatch kills a group as a whole when it runs out of memory, and tells afterwards that this happened.
type MemoryWatch struct {
	group Group
	// events is nil in version 2, where the kernel does the killing.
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
