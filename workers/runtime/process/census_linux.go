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

// A census is one look at all processes, shared by the trees that ask together, so
// that ending a thousand programs does not read /proc a thousand times.
type census struct {
	trees []*tree
	done  chan struct{}
	err   error
	found map[*tree][]int

	procs map[int]procStat
	// These hold pids.
	byMark              map[uint64][]int
	bySession, byParent map[int][]int
}

var (
	// taking is held during a census, so the trees that ask meanwhile gather in nextCensus, under joining.
	taking     sync.Mutex
	joining    sync.Mutex
	nextCensus *census
)

// members returns the pids of the tree's living processes.
func (t *tree) members() ([]int, error) {
	if t.Boot != BootID() {
		return nil, nil
	}
	joining.Lock()
	c, first := nextCensus, nextCensus == nil
	if first {
		c = &census{done: make(chan struct{})}
		nextCensus = c
	}
	c.trees = append(c.trees, t)
	joining.Unlock()
	if first {
		taking.Lock()
		joining.Lock()
		nextCensus = nil
		joining.Unlock()
		c.take()
		taking.Unlock()
		close(c.done)
	}
	<-c.done
	return c.found[t], c.err
}

func (c *census) take() {
	c.found, c.procs = map[*tree][]int{}, map[int]procStat{}
	c.byMark, c.bySession, c.byParent = map[uint64][]int{}, map[int][]int{}, map[int][]int{}
	wanted, oldest := map[uint64]bool{}, uint64(math.MaxUint64)
	for _, t := range c.trees {
		wanted[t.Mark], oldest = true, min(oldest, t.Started)
	}
	// A process that ends before it is read may have left a child that the listing lacks.
	const maxListings = 8
	seen := map[int]bool{os.Getpid(): true} // which wears a mark during a fork
	for listings, missed := 0, true; missed && listings < maxListings && c.err == nil; listings++ {
		var pids []int
		c.err = disk.RetryOutOfFiles(func() (err error) {
			pids, err = listPids()
			return err
		})
		missed = false
		for _, pid := range pids {
			if !seen[pid] {
				seen[pid], missed = true, !c.note(pid, wanted, oldest) || missed
			}
		}
	}
	for _, t := range c.trees {
		c.found[t] = c.membersOf(t)
	}
}

// note returns false if the process has ended.
func (c *census) note(pid int, wanted map[uint64]bool, oldest uint64) bool {
	mark, cheap := quickMark(pid)
	if _, others := watched.Load(mark); others && !wanted[mark] {
		return true
	}
	// The kernel's own threads, which are most of a machine's processes, have no session. Every program has.
	if session, err := unix.Getsid(pid); err == nil && session == 0 && !wanted[mark] {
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
		mark = slowMark(pid)
	}
	c.procs[pid] = stat
	c.byMark[mark] = append(c.byMark[mark], pid)
	c.bySession[stat.session] = append(c.bySession[stat.session], pid)
	c.byParent[stat.parent] = append(c.byParent[stat.parent], pid)
	return true
}

func (c *census) membersOf(t *tree) []int {
	if t.known == nil {
		t.known = map[int]uint64{t.Leader: t.Started}
	}
	// If the leader's pid was reused, the whole session has ended.
	session := t.Leader
	if started := startTime(t.Leader); started != 0 && started != t.Started {
		session, t.ours = 0, false
	}
	var queue []int
	if !t.guest {
		queue = slices.Clone(c.byMark[t.Mark])
	}
	for pid, started := range t.known {
		if stat, ok := c.procs[pid]; ok && stat.started == started {
			queue = append(queue, pid)
		}
	}
	if t.ours {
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
		if !t.ours && session != 0 && c.procs[pid].session == session {
			t.ours, queue = true, append(queue, c.bySession[session]...)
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
