//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/roost/roost/proto/sys/retry"
)

// waitTimeout bounds the wait for processes to freeze, to move or to die.
const waitTimeout = 10 * time.Second

// Group is a directory in each hierarchy. It can be stored as JSON.
type Group struct {
	Unified string `json:"unified"`
	// Legacy has the controllers that are in version 1.
	Legacy map[controller]string `json:"legacy,omitempty"`
}

// Child names a group, and does not make it.
func (g Group) Child(name string) Group {
	child := Group{Unified: filepath.Join(g.Unified, name), Legacy: map[controller]string{}}
	for controller, dir := range g.Legacy {
		child.Legacy[controller] = filepath.Join(dir, name)
	}
	return child
}

func (g Group) dirs() []string { return append(slices.Collect(maps.Values(g.Legacy)), g.Unified) }

// Make makes the group, without limits.
func (g Group) Make() error {
	for _, dir := range g.dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) { // controllers may share a hierarchy
			return err
		}
	}
	return nil
}

// Enter has the calling thread start its next process in the group. The caller passes that process's attributes to
// adjust, and calls done after the fork. The thread must be a disposable one. Moving a process into the group
// afterwards would cost some 10 ms, in which the kernel lets no process on the machine fork.
func (g Group) Enter() (adjust func(*syscall.SysProcAttr), done func(), err error) {
	for _, dir := range g.Legacy {
		if err := write(dir, "tasks", "0"); err != nil {
			return nil, nil, err
		}
	}
	dir, err := os.Open(g.Unified)
	if err != nil {
		return nil, nil, err
	}
	return func(attributes *syscall.SysProcAttr) {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(dir.Fd())
	}, func() { _ = dir.Close() }, nil
}

// Processes lists those in the group.
func (g Group) Processes() (found []int) {
	for _, word := range words(g.Unified, "cgroup.procs") {
		if pid, err := strconv.Atoi(word); err == nil && pid > 0 {
			found = append(found, pid)
		}
	}
	return found
}

// Freeze returns once no process of the group runs.
func (g Group) Freeze() error {
	if err := write(g.Unified, "cgroup.freeze", "1"); err != nil {
		return err
	}
	return poll(func() error {
		if count(g.Unified, "cgroup.events", "frozen") == 0 {
			return fmt.Errorf("its processes did not stop within %s", waitTimeout)
		}
		return nil
	})
}

// Thaw undoes Freeze.
func (g Group) Thaw() error { return write(g.Unified, "cgroup.freeze", "0") }

// Kill sends SIGKILL to every process, frozen or not.
func (g Group) Kill() {
	if write(g.Unified, "cgroup.kill", "1") == nil {
		return
	}
	for _, pid := range g.Processes() { // before Linux 5.14
		_ = syscall.Kill(pid, syscall.SIGKILL) // it fails if the process has just ended
	}
}

// Remove kills all in the group, if that exists, and returns once it is gone.
func (g Group) Remove() error {
	return poll(func() error {
		g.Kill()
		for _, dir := range g.dirs() {
			if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("the control group %s cannot be removed: %w", dir, err)
			}
		}
		return nil
	})
}

// permanent marks an error that another try would only repeat.
type permanent struct{ error }

// poll calls try until it succeeds, fails permanently, or waitTimeout has passed.
func poll(try func() error) error {
	backoff := retry.Backoff{First: 100 * time.Microsecond, Max: 20 * time.Millisecond}
	began := time.Now()
	for attempt := 0; ; attempt++ {
		err := try()
		if stop, ok := errors.AsType[permanent](err); ok {
			return stop.error
		}
		if err == nil || time.Since(began) > waitTimeout {
			return err
		}
		time.Sleep(backoff.Delay(attempt))
	}
}
