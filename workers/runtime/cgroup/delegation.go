//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// leaf is the subgroup for the worker and its other processes, since a group with processes of its own cannot pass
// controllers on.
const leaf = "worker"

// machine is what settling needs of the kernel and of systemd.
type machine struct {
	write func(dir, name, value string) error
	// delegated reports whether systemd has left the subtree of a unit's group to the unit.
	delegated func(dir string) bool
	// newScope returns the group of a new delegated scope, beside the unit that has the given path in the hierarchy.
	newScope func(path string) (dir string, holder *helper, err error)
	// resetAtExit sees to it that systemd can start a process in the group again after this one.
	resetAtExit func(dir string) (*helper, error)
	// mainProcess is set if systemd has started this very process.
	mainProcess bool
}

// settle follows the rule that each group has one writer: https://systemd.io/CGROUP_DELEGATION.
func (m machine) settle(own membership) (home Home, err error) {
	home = Home{Group: own.Group}
	needed := slices.DeleteFunc(slices.Clone(controllers), func(name controller) bool { return own.Legacy[name] != "" })
	if len(needed) == 0 {
		return home, nil
	}
	if parent := filepath.Dir(own.Unified); own.Unified != own.top && !isUnit(own.Unified) && (filepath.Base(own.Unified) == leaf || m.delegated(parent)) {
		home.Unified = parent
	}
	// The root of a namespace is the container's, whatever it is called outside, unless a systemd runs in it.
	home.Scope = exists(home.Unified, "init.scope") || home.Unified != own.top && isUnit(home.Unified) && !m.delegated(home.Unified)
	if home.Scope {
		home.Unified, home.helper, err = m.newScope(strings.TrimPrefix(own.Unified, own.top))
		if err != nil {
			return home, fmt.Errorf("%s is not delegated, and systemd gave no scope in its place: %w", own.Unified, err)
		}
	}
	for _, name := range needed {
		if !slices.Contains(words(home.Unified, "cgroup.controllers"), string(name)) {
			return home, fmt.Errorf("%s has not been given the %s controller", home.Unified, name)
		}
	}
	// With DelegateSubgroup=, which came in systemd 254, the main process is started in a subgroup and needs no reset.
	if m.mainProcess && filepath.Ext(home.Unified) == ".service" && (own.Unified == home.Unified || filepath.Base(own.Unified) == leaf) {
		home.helper, err = m.resetAtExit(home.Unified)
		if err != nil {
			return home, fmt.Errorf("%s could not be started again after a crash: %w", filepath.Base(home.Unified), err)
		}
	}
	return home, m.enable(home.Unified, needed)
}

// enable passes controllers on to the subgroups of a group.
func (m machine) enable(dir string, needed []controller) error {
	var changes []string
	for _, name := range needed {
		changes = append(changes, "+"+string(name))
	}
	// A process may fork while the others are moved.
	err := retry(func() error {
		if err := m.vacate(dir); err != nil {
			return final{err}
		}
		err := m.write(dir, "cgroup.subtree_control", strings.Join(changes, " "))
		if err != nil && !errors.Is(err, syscall.EBUSY) {
			return final{err}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("controllers cannot be enabled in %s: %w", dir, err)
	}
	return nil
}

// vacate moves the processes of a group to its leaf. The machine's root, which alone has no type, may keep them.
func (m machine) vacate(dir string) error {
	members := words(dir, "cgroup.procs")
	if len(members) == 0 || !exists(dir, "cgroup.type") {
		return nil
	}
	if slices.Contains(members, "0") {
		return errors.New("it has processes of another PID namespace")
	}
	if err := os.Mkdir(filepath.Join(dir, leaf), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, pid := range members {
		if err := m.write(filepath.Join(dir, leaf), "cgroup.procs", pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}
