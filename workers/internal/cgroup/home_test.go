//go:build linux

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
)

// Plain files stand in for a machine that has only version 2.
func TestVersion2(t *testing.T) {
	top := t.TempDir()
	put := func(name, text string) {
		path := filepath.Join(top, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	put("cgroup.subtree_control", "cpu io memory pids\n")
	put("a.slice/cgroup.subtree_control", "cpu memory pids\n")
	put("a.slice/b.slice/cgroup.subtree_control", "memory pids\n")
	put("a.slice/b.slice/roost.service/cgroup.subtree_control", "")
	home, err := findHome([]*procfs.MountInfo{{FSType: "cgroup2", Root: "/", MountPoint: top}}, []procfs.Cgroup{{Path: "/a.slice/b.slice/roost.service"}})
	if err != nil || home.Unified != filepath.Join(top, "a.slice") || len(home.Legacy) > 0 {
		t.Fatalf("the home is %+v: %v", home, err)
	}

	want := map[string]string{"memory.max": "1048576", "memory.swap.max": "0", "memory.oom.group": "1", "cpu.max": "50000 100000", "pids.max": "7"}
	for name := range want {
		put("a.slice/x/"+name, "")
	}
	group := home.Child("x")
	watch, unwatched := group.WatchMemory()
	if err := errors.Join(unwatched, group.LimitMemory(1<<20), group.LimitCPU(500), group.LimitTasks(7)); err != nil {
		t.Fatal(err)
	}
	for name, text := range want {
		if got, _ := os.ReadFile(filepath.Join(group.Unified, name)); string(got) != text {
			t.Errorf("%s is %q, want %q", name, got, text)
		}
	}
	for events, ranOut := range map[string]bool{"max 9\noom 1\noom_kill 0\n": false, "oom 1\noom_kill 3\noom_group_kill 1\n": true} {
		if put("a.slice/x/memory.events", events); watch.RanOut() != ranOut {
			t.Errorf("after %q, RanOut is not %v", events, ranOut)
		}
	}
}
