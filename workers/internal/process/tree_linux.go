package process

import (
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
)

// attributes asks for SIGTERM should the worker die, so that the program can still save.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}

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
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	var marked, inSession []int
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil || stat.Starttime < t.Started || stat.State == "Z" && stat.NumThreads <= 1 {
			continue
		}
		if proc.PID == t.Leader && stat.Starttime != t.Started {
			// The pid was reused, which needs the whole session to have ended.
			t.Leader = 0
		}
		sameSession := t.Leader != 0 && stat.Session == t.Leader
		switch {
		case sameSession && (t.ours || proc.PID == t.Leader):
			t.ours, inSession = true, append(inSession, proc.PID)
		case t.marks(proc):
			t.ours, marked = t.ours || sameSession, append(marked, proc.PID)
		case sameSession:
			inSession = append(inSession, proc.PID)
		}
	}
	// After a crash the session's number alone proves nothing: its leader or a marker must vouch for it.
	if t.ours && t.Leader != 0 {
		return append(inSession, marked...), nil
	}
	return marked, nil
}

func (t *tree) marks(proc procfs.Proc) bool {
	environment, err := proc.Environ()
	return err == nil && slices.Contains(environment, t.marker())
}
