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

// machine is what chooseParent needs of the kernel and of systemd. Tests replace it.
type machine struct {
	write func(dir, name, value string) error
	// delegated reports whether systemd has left the subtree of a unit's group to the unit.
	delegated func(dir string) bool
	// newScope returns the group of a new delegated scope, beside the unit that has the given path in the hierarchy.
	newScope func(path string) (dir string, holder *helper, err error)
	// resetAtExit arranges that systemd can start a process in the group again after this one has ended.
	resetAtExit func(dir string) (*helper, error)
	// mainProcess is set if systemd has started this very process.
	mainProcess bool
}

// chooseParent finds or makes a group that only this process manages, and enables its controllers. It follows the rule
// that each group has one writer: https://systemd.io/CGROUP_DELEGATION.
func (m machine) chooseParent(own membership) (parent Parent, err error) {
	parent = Parent{Group: own.Group}
	needed := slices.DeleteFunc(slices.Clone(controllers), func(name controller) bool { return own.Legacy[name] != "" })
	if len(needed) == 0 {
		return parent, nil
	}
	// A process in a subgroup of a delegated unit, or in the leaf of an earlier start, uses the group above.
	above, inLeaf := filepath.Dir(own.Unified), filepath.Base(own.Unified) == leaf
	if own.Unified != own.top && !isUnit(own.Unified) && (inLeaf || m.delegated(above)) {
		parent.Unified = above
	}
	// The root of a namespace is the container's, whatever it is called outside, unless a systemd runs in it.
	parent.Scope = exists(parent.Unified, "init.scope") ||
		parent.Unified != own.top && isUnit(parent.Unified) && !m.delegated(parent.Unified)
	if parent.Scope {
		parent.Unified, parent.helper, err = m.newScope(strings.TrimPrefix(own.Unified, own.top))
		if err != nil {
			return parent, fmt.Errorf("%s is not delegated, and systemd gave no scope in its place: %w", own.Unified, err)
		}
	}
	for _, name := range needed {
		if !slices.Contains(words(parent.Unified, "cgroup.controllers"), string(name)) {
			return parent, fmt.Errorf("%s has not been given the %s controller", parent.Unified, name)
		}
	}
	// With DelegateSubgroup=, which came in systemd 254, the main process is started in a subgroup and needs no reset.
	if m.mainProcess && filepath.Ext(parent.Unified) == ".service" && (own.Unified == parent.Unified || inLeaf) {
		parent.helper, err = m.resetAtExit(parent.Unified)
		if err != nil {
			return parent, fmt.Errorf("%s could not be started again after a crash: %w", filepath.Base(parent.Unified), err)
		}
	}
	return parent, m.enable(parent.Unified, needed)
}

// enable passes controllers on to the subgroups of a group.
func (m machine) enable(dir string, needed []controller) error {
	var changes []string
	for _, name := range needed {
		changes = append(changes, "+"+string(name))
	}
	// A process may fork while the others are moved.
	err := poll(func() error {
		if err := m.evacuate(dir); err != nil {
			return permanent{err}
		}
		err := m.write(dir, "cgroup.subtree_control", strings.Join(changes, " "))
		if err != nil && !errors.Is(err, syscall.EBUSY) {
			return permanent{err}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("controllers cannot be enabled in %s: %w", dir, err)
	}
	return nil
}

// evacuate moves the processes of a group to its leaf. The machine's root group may keep its own, and is the only one
// without a cgroup.type.
func (m machine) evacuate(dir string) error {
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
