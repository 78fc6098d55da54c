//go:build linux

// Package cgroup limits, freezes and kills a set of processes on a worker. It needs the unified hierarchy, and takes a
// controller from version 1 on a machine that has it there.
package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// controller is the kernel's name for a resource controller.
type controller string

const (
	memory controller = "memory"
	cpu    controller = "cpu"
	pids   controller = "pids"
)

var controllers = []controller{cpu, memory, pids}

// Parent is the group under which this process makes others.
type Parent struct {
	Group
	// Scope is set if the process's own group is systemd's to manage, and systemd has delegated a scope instead.
	Scope bool
	// helper holds the scope, or resets the unit. It is nil if neither is needed.
	helper *helper
}

// Prefix begins the name of each group that is made in a parent.
const Prefix = "roost-"

// Close gives the parent up if it is empty. A sandbox that is left may still be being saved, so the parent then stays
// until this process ends.
func (p Parent) Close() {
	inUse := func(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), Prefix) }
	entries, _ := os.ReadDir(p.Unified) // a group that is gone is empty
	if p.helper != nil && !slices.ContainsFunc(entries, inUse) {
		p.helper.end()
	}
}

// FindParent returns a group that no one else manages, with its controllers enabled. It may move the
// processes of that group, this one included, to a subgroup. The caller must close it, even after an error.
func FindParent() (Parent, error) {
	own, err := groupOf(os.Getpid())
	if err != nil {
		return Parent{}, err
	}
	m := machine{write: write, delegated: isDelegated, newScope: newScope, resetAtExit: resetAtExit, mainProcess: os.Getppid() == 1}
	return m.chooseParent(own)
}

// membership is the groups that a process is in.
type membership struct {
	Group
	// top is the highest group of the unified hierarchy that the process can see as its own.
	top string
}

func groupOf(pid int) (membership, error) {
	mounts, mountsErr := procfs.GetMounts()
	process, processErr := procfs.NewProc(pid)
	if err := errors.Join(mountsErr, processErr); err != nil {
		return membership{}, err
	}
	groups, err := process.Cgroups()
	if err != nil {
		return membership{}, err
	}
	return locate(pid, mounts, groups)
}

func locate(pid int, mounts []*procfs.MountInfo, groups []procfs.Cgroup) (membership, error) {
	found := membership{Group: Group{Legacy: map[controller]string{}}}
	for _, mount := range mounts {
		for _, group := range groups {
			// A later mount hides an earlier one.
			if mount.FSType == "cgroup2" && group.HierarchyID == 0 {
				if top, dir := resolve(pid, mount, group.Path); dir != "" {
					found.top, found.Unified = top, dir
				}
			}
			for _, name := range controllers {
				_, has := mount.SuperOptions[string(name)]
				if !has || mount.FSType != "cgroup" || !slices.Contains(group.Controllers, string(name)) {
					continue
				}
				if _, dir := resolve(pid, mount, group.Path); dir != "" {
					found.Legacy[name] = dir
				}
			}
		}
	}
	if found.top == "" {
		return found, errors.New("no cgroup2 filesystem with this process's group is mounted")
	}
	return found, nil
}

// resolve returns the directory of a process's group in a mount, or nothing if the mount lacks it. A mount from
// outside the cgroup namespace has a root such as "/../..", which tells only how far down the namespace begins.
func resolve(pid int, mount *procfs.MountInfo, path string) (top, dir string) {
	below, inside := strings.CutPrefix(path+"/", strings.TrimSuffix(mount.Root, "/")+"/")
	tops := []string{mount.MountPoint}
	if !inside && strings.ReplaceAll(mount.Root, "/..", "") == "" {
		below = path
		tops, _ = filepath.Glob(mount.MountPoint + strings.ReplaceAll(mount.Root, "..", "*")) // an error leaves no candidates
	} else if !inside {
		return "", ""
	}
	for _, top := range tops {
		if dir := filepath.Join(top, below); slices.Contains(words(dir, "cgroup.procs"), strconv.Itoa(pid)) {
			return top, dir
		}
	}
	return "", ""
}
