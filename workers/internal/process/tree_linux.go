package process

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, start times still differ
	return strings.TrimSpace(string(id))
})

// startTime is in clock ticks since boot, or 0 if it cannot be read.
func startTime(pid int) uint64 {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := proc.Stat()
	return stat.Starttime
}

// members returns the pids of the tree's living processes.
func (t *tree) members() ([]int, error) {
	candidates, err := t.candidates()
	if t.known == nil {
		t.known = map[int]uint64{t.Leader: t.Started}
	}
	found := map[int]bool{}
	// Each find may vouch for others, so go round until there is none.
	for before := -1; before != len(found); {
		before = len(found)
		for proc, stat := range candidates {
			inSession := t.Leader != 0 && stat.Session == t.Leader
			started, known := t.known[stat.PID]
			if !found[stat.PID] && (known && started == stat.Starttime || found[stat.PPID] || inSession && t.ours || t.marks(proc)) {
				// After a crash the session's number alone proves nothing, until a member is in it.
				found[stat.PID], t.known[stat.PID], t.ours = true, stat.Starttime, t.ours || inSession
			}
		}
	}
	return slices.Collect(maps.Keys(found)), err
}

// candidates returns the living processes that are no older than the leader.
func (t *tree) candidates() (map[procfs.Proc]procfs.ProcStat, error) {
	procs, err := procfs.AllProcs()
	candidates := map[procfs.Proc]procfs.ProcStat{}
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil || stat.Starttime < t.Started || stat.State == "Z" && stat.NumThreads <= 1 {
			continue
		}
		if stat.PID == t.Leader && stat.Starttime != t.Started {
			t.Leader = 0 // the pid was reused, so the whole session has ended
		}
		candidates[proc] = stat
	}
	return candidates, err
}

func (t *tree) marks(proc procfs.Proc) bool {
	environment, err := proc.Environ()
	return err == nil && slices.Contains(environment, t.marker())
}
