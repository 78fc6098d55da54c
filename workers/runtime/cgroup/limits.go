//go:build linux

package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// LimitMemory sets the limit and keeps the group out of swap. It refuses a limit that the group cannot shrink to.
func (g Group) LimitMemory(bytes int64) error {
	limit := strconv.FormatInt(bytes, 10)
	if dir := g.Legacy[memory]; dir != "" {
		return errors.Join(write(dir, "memory.limit_in_bytes", limit), write(dir, "memory.swappiness", "0"))
	}
	swapErr := write(g.Unified, "memory.swap.max", "0")
	if errors.Is(swapErr, fs.ErrNotExist) {
		swapErr = nil // the kernel has no swap
	}
	if err := g.shrinkTo(bytes); err != nil {
		return err
	}
	return errors.Join(write(g.Unified, "memory.max", limit), write(g.Unified, "memory.oom.group", "1"), swapErr)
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
	used, _ := strconv.ParseInt(strings.Join(words(g.Unified, "memory.current"), ""), 10, 64) // 0 without the memory controller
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
