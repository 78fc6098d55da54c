//go:build linux

// Package cgroup limits, freezes and kills a set of processes. It needs the unified
// hierarchy, and takes a controller from version 1 on a machine that has it there.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// controller is the kernel's name for one.
type controller string

const (
	memory controller = "memory"
	cpu    controller = "cpu"
	pids   controller = "pids"
)

// Home returns the group under which this process can make others: its own, as far as the kernel allows.
func Home() (Group, error) {
	mounts, unreadMounts := procfs.GetMounts()
	self, noSelf := procfs.Self()
	if err := errors.Join(unreadMounts, noSelf); err != nil {
		return Group{}, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return Group{}, err
	}
	return findHome(mounts, memberships)
}

func findHome(mounts []*procfs.MountInfo, memberships []procfs.Cgroup) (Group, error) {
	home, top := Group{Legacy: map[controller]string{}}, ""
	all := []controller{memory, cpu, pids}
	for _, mount := range mounts {
		for _, member := range memberships {
			dir := filepath.Join(mount.MountPoint, strings.TrimPrefix(member.Path, mount.Root))
			if mount.FSType == "cgroup2" && member.HierarchyID == 0 && top == "" {
				home.Unified, top = dir, mount.MountPoint
			}
			for _, name := range all {
				if _, has := mount.SuperOptions[string(name)]; has && mount.FSType == "cgroup" && slices.Contains(member.Controllers, string(name)) {
					home.Legacy[name] = dir
				}
			}
		}
	}
	if top == "" {
		return home, errors.New("no cgroup2 filesystem is mounted")
	}
	var err error
	home.Unified, err = delegating(home.Unified, top, slices.DeleteFunc(all, func(name controller) bool { return home.Legacy[name] != "" }))
	return home, err
}

// delegating finds the nearest group whose children get the controllers. One that holds
// processes cannot be such a group, unless it is the machine's root.
func delegating(dir, top string, needed []controller) (string, error) {
	const file = "cgroup.subtree_control"
	for ; ; dir = filepath.Dir(dir) {
		text, _ := os.ReadFile(filepath.Join(dir, file)) // then it has none
		missing := slices.DeleteFunc(slices.Clone(needed), func(name controller) bool { return slices.Contains(strings.Fields(string(text)), string(name)) })
		if len(missing) == 0 {
			return dir, nil
		}
		if len(dir) > len(top) {
			continue
		}
		for _, name := range missing {
			if err := write(top, file, "+"+string(name)); err != nil {
				return "", fmt.Errorf("the %s controller cannot be switched on: %w", name, err)
			}
		}
		return top, nil
	}
}
