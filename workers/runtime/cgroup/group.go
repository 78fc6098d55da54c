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
	"strings"
	"syscall"
	"time"
)

// patience bounds the wait for processes to freeze, to move or to die.
const patience = 10 * time.Second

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

// Enter has the calling thread start its next process in the group, with the attributes that
// it sets. The thread must be one that is given up afterwards. Moving a whole process would
// cost some 10 ms, in which the kernel lets no process on the machine fork.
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
	return retry(func() error {
		if count(g.Unified, "cgroup.events", "frozen") == 0 {
			return fmt.Errorf("its processes did not stop within %s", patience)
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
		_ = syscall.Kill(pid, syscall.SIGKILL) // it has just ended
	}
}

// Remove kills all in the group, if that exists, and returns once it is gone.
func (g Group) Remove() error {
	return retry(func() error {
		g.Kill()
		for _, dir := range g.dirs() {
			if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("the control group %s cannot be removed: %w", dir, err)
			}
		}
		return nil
	})
}

// final marks an error that another try would only repeat.
type final struct{ error }

func retry(try func() error) error {
	const first, last = 100 * time.Microsecond, 20 * time.Millisecond
	for began, delay := time.Now(), first; ; delay = min(delay+delay/2, last) {
		err := try()
		if stop, ok := errors.AsType[final](err); ok {
			return stop.error
		}
		if err == nil || time.Since(began) > patience {
			return err
		}
		time.Sleep(delay)
	}
}

// words is empty for a file that cannot be read.
func words(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(text))
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// count reads one line of a file of names and numbers. It is 0 if there is none.
func count(dir, file, name string) int {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), name+" "); found {
			number, _ := strconv.Atoi(value)
			return number
		}
	}
	return 0
}

// write never makes a file, so that a setting which the kernel lacks is fs.ErrNotExist.
func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
