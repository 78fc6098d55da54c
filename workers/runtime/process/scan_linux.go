package process

import (
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/sys/disk"
)

// A scan is one pass over all processes, shared by the trees that ask at the same time, so that ending a thousand
// programs does not read /proc a thousand times.
type scan struct {
	trees []*tree
	done  chan struct{}
	err   error
	found map[*tree][]int

	procs map[int]procStat
	// These index the pids in procs.
	byTag               map[uint64][]int
	bySession, byParent map[int][]int
}

var (
	// scanning is held during a scan, so the trees that ask meanwhile gather in nextScan, under joining.
	scanning sync.Mutex
	joining  sync.Mutex
	nextScan *scan
)

// members returns the pids of the tree's living processes.
func (t *tree) members() ([]int, error) {
	if t.Boot != BootID() {
		return nil, nil
	}
	joining.Lock()
	c, first := nextScan, nextScan == nil
	if first {
		c = &scan{done: make(chan struct{})}
		nextScan = c
	}
	c.trees = append(c.trees, t)
	joining.Unlock()
	if first {
		scanning.Lock()
		joining.Lock()
		nextScan = nil
		joining.Unlock()
		c.run()
		scanning.Unlock()
		close(c.done)
	}
	<-c.done
	return c.found[t], c.err
}

func (c *scan) run() {
	c.found, c.procs = map[*tree][]int{}, map[int]procStat{}
	c.byTag, c.bySession, c.byParent = map[uint64][]int{}, map[int][]int{}, map[int][]int{}
	wanted, oldest := map[uint64]bool{}, uint64(math.MaxUint64)
	for _, t := range c.trees {
		wanted[t.Tag] = true
		oldest = min(oldest, t.Started)
	}
	// A process that ends before it is read may have left a child that the listing lacks.
	const maxListings = 8
	seen := map[int]bool{os.Getpid(): true} // this process carries a program's tag while it forks
	for listings, missed := 0, true; missed && listings < maxListings && c.err == nil; listings++ {
		var pids []int
		c.err = disk.RetryOutOfFiles(func() (err error) {
			pids, err = listPids()
			return err
		})
		missed = false
		for _, pid := range pids {
			if !seen[pid] && !c.note(pid, wanted, oldest) {
				missed = true
			}
			seen[pid] = true
		}
	}
	for _, t := range c.trees {
		c.found[t] = c.membersOf(t)
	}
}

// note indexes a process, unless it cannot be a member of any tree in the scan. It returns false if the process has
// ended.
func (c *scan) note(pid int, wanted map[uint64]bool, oldest uint64) bool {
	tag, cheap := quickTag(pid)
	if _, others := ownTags.Load(tag); others && !wanted[tag] {
		return true
	}
	// The kernel's own threads, which are most of a machine's processes, have no session. Every program has.
	if session, err := unix.Getsid(pid); err == nil && session == 0 && !wanted[tag] {
		return true
	}
	stat, ok := readStat(pid)
	if ok && stat.started < oldest {
		return true
	}
	if !ok || stat.ended {
		return false
	}
	if !cheap {
		tag = slowTag(pid)
	}
	c.procs[pid] = stat
	c.byTag[tag] = append(c.byTag[tag], pid)
	c.bySession[stat.session] = append(c.bySession[stat.session], pid)
	c.byParent[stat.parent] = append(c.byParent[stat.parent], pid)
	return true
}

func (c *scan) membersOf(t *tree) []int {
	if t.known == nil {
		t.known = map[int]uint64{t.Leader: t.Started}
	}
	// If the leader's pid was reused, the whole session has ended.
	session := t.Leader
	if started := startTime(t.Leader); started != 0 && started != t.Started {
		session, t.ownsSession = 0, false
	}
	var queue []int
	if !t.borrowedTag {
		queue = slices.Clone(c.byTag[t.Tag])
	}
	for pid, started := range t.known {
		if stat, ok := c.procs[pid]; ok && stat.started == started {
			queue = append(queue, pid)
		}
	}
	if t.ownsSession {
		queue = append(queue, c.bySession[session]...)
	}
	found := map[int]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		if found[pid] {
			continue
		}
		found[pid], t.known[pid] = true, c.procs[pid].started
		queue = append(queue, c.byParent[pid]...)
		// After a crash the session's number alone proves nothing, until a member is in it.
		if !t.ownsSession && session != 0 && c.procs[pid].session == session {
			t.ownsSession = true
			queue = append(queue, c.bySession[session]...)
		}
	}
	return slices.Collect(maps.Keys(found))
}

func listPids() ([]int, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }() // it was only read
	names, err := dir.Readdirnames(0)
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}
