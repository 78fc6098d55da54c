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

// A program's tag is its soft limit on file locks, which Linux has not enforced
// since 2.4. Unlike a session, a parent or the environment, a limit survives all that
// a daemon does to detach itself, and it needs no privilege, as a cgroup would.
// Where that limit cannot be set, the tag is this variable.
const tagVariable = "ROOST_RUN_MARK="

var tagsByLimit = sync.OnceValue(func() bool {
	var own unix.Rlimit
	if unix.Prlimit(0, unix.RLIMIT_LOCKS, nil, &own) != nil || own.Max != math.MaxUint64 {
		return false
	}
	return unix.Prlimit(0, unix.RLIMIT_LOCKS, &own, nil) == nil
})

// forking is held while this process carries the tag that its child is to inherit.
var forking sync.Mutex

func forkTagged(tag uint64, path string, args []string, attributes *syscall.ProcAttr) (int, error) {
	if !tagsByLimit() {
		attributes.Env = slices.Concat(attributes.Env, []string{tagVariable + strconv.FormatUint(tag, 10)})
		return syscall.ForkExec(path, args, attributes)
	}
	forking.Lock()
	defer forking.Unlock()
	var own unix.Rlimit
	if err := unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: tag, Max: math.MaxUint64}, &own); err != nil {
		return 0, err
	}
	defer func() { _ = unix.Prlimit(0, unix.RLIMIT_LOCKS, &own, nil) }() // the same call has just worked
	return syscall.ForkExec(path, args, attributes)
}

// quickTag reads a tag with one system call. It fails for a process of another user.
func quickTag(pid int) (uint64, bool) {
	var limit unix.Rlimit
	ok := tagsByLimit() && unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil
	return limit.Cur, ok
}

// slowTag reads a tag from /proc. It is 0 if it cannot be read.
func slowTag(pid int) (tag uint64) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	if tagsByLimit() {
		limits, _ := proc.Limits()
		return limits.FileLocks
	}
	environment, _ := proc.Environ()
	for _, entry := range environment {
		if text, ok := strings.CutPrefix(entry, tagVariable); ok {
			tag, _ = strconv.ParseUint(text, 10, 64)
		}
	}
	return tag
}
