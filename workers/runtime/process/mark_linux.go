package process

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A program's mark is its soft limit on file locks, which Linux has not enforced
// since 2.4. Unlike a session, a parent or the environment, a limit survives all that
// a daemon does to detach itself, and it needs no privilege, as a cgroup would.
// Where that limit cannot be set, the mark is this variable.
const markVariable = "ROOST_RUN_MARK="

var marksByLimit = sync.OnceValue(func() bool {
	var own unix.Rlimit
	return unix.Prlimit(0, unix.RLIMIT_LOCKS, nil, &own) == nil && own.Max == math.MaxUint64 && unix.Prlimit(0, unix.RLIMIT_LOCKS, &own, nil) == nil
})

// forking is held while this process wears the mark that its child is to inherit.
var forking sync.Mutex

func forkMarked(mark uint64, path string, args []string, attributes *syscall.ProcAttr) (int, error) {
	if !marksByLimit() {
		attributes.Env = slices.Concat(attributes.Env, []string{markVariable + strconv.FormatUint(mark, 10)})
		return syscall.ForkExec(path, args, attributes)
	}
	forking.Lock()
	defer forking.Unlock()
	var own unix.Rlimit
	if err := unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: math.MaxUint64}, &own); err != nil {
		return 0, err
	}
	defer func() { _ = unix.Prlimit(0, unix.RLIMIT_LOCKS, &own, nil) }() // the same call has just worked
	return syscall.ForkExec(path, args, attributes)
}

// quickMark fails for a process of another user.
func quickMark(pid int) (uint64, bool) {
	var limit unix.Rlimit
	ok := marksByLimit() && unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil
	return limit.Cur, ok
}

// slowMark is 0 if it cannot be read.
func slowMark(pid int) (mark uint64) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	if marksByLimit() {
		limits, _ := proc.Limits()
		return limits.FileLocks
	}
	environment, _ := proc.Environ()
	for _, entry := range environment {
		if text, ok := strings.CutPrefix(entry, markVariable); ok {
			mark, _ = strconv.ParseUint(text, 10, 64)
		}
	}
	return mark
}
