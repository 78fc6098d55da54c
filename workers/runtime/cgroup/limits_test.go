//go:build linux

package cgroup

import (
	"errors"
	"strings"
	"testing"
)

func TestLimitsOfVersion2(t *testing.T) {
	t.Parallel()
	tree := &fakeTree{t: t, top: t.TempDir()}
	want := map[string]string{"memory.max": "1048576", "memory.high": "max", "memory.swap.max": "0", "memory.oom.group": "1", "cpu.max": "50000 100000", "pids.max": "7"}
	for name := range want {
		tree.put(name, "")
	}
	group := Group{Unified: tree.top}
	watch, watchErr := group.WatchMemory()
	if err := errors.Join(watchErr, group.LimitMemory(1<<20), group.LimitCPU(500), group.LimitTasks(7)); err != nil {
		t.Fatal(err)
	}
	for name, text := range want {
		if got := strings.Join(words(tree.top, name), " "); got != text {
			t.Errorf("%s is %q, want %q", name, got, text)
		}
	}
	for events, ranOut := range map[string]bool{"max 9\noom 1\noom_kill 0\n": false, "oom 1\noom_kill 3\noom_group_kill 1\n": true} {
		tree.put("memory.events", events)
		if watch.RanOut() != ranOut {
			t.Errorf("after %q, RanOut is not %v", events, ranOut)
		}
	}
	for limit, lost := range map[string]bool{"7\n": false, "max\n": true} {
		tree.put("pids.max", limit)
		if group.LostLimits() != lost {
			t.Errorf("with %q, LostLimits is not %v", limit, lost)
		}
	}
}

// The kernel would kill the group.
func TestMemoryIsNotLimitedBelowItsUse(t *testing.T) {
	t.Parallel()
	tree := &fakeTree{t: t, top: t.TempDir()}
	for name, text := range map[string]string{"memory.current": "200\n", "memory.max": "900", "memory.high": "max", "memory.oom.group": "1"} {
		tree.put(name, text)
	}
	err := Group{Unified: tree.top}.LimitMemory(100)
	if limit, high := words(tree.top, "memory.max")[0], words(tree.top, "memory.high")[0]; err == nil || limit != "900" || high != "max" {
		t.Errorf("memory.max is %s and memory.high %s: %v", limit, high, err)
	}
}
