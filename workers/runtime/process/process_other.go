//go:build unix && !linux

package process

import (
	"syscall"
	"time"
)

// BootID is empty, since nothing here can tell a program from a stranger after a crash.
func BootID() string { return "" }

func startTime(int) uint64 { return 0 }

func forkCount() uint64 { return 0 }

func isInteractiveShell(int) bool { return false }

func isAlive(int, uint64) bool { return false }

func forkTagged(_ uint64, path string, args []string, attributes *syscall.ProcAttr) (int, error) {
	return syscall.ForkExec(path, args, attributes)
}

func awaitEnd(int) {}

func awaitNonChild(int, uint64) Exit { return Exit{Time: time.Now()} }

// members can see only the process group without /proc.
func (t *tree) members() ([]int, error) {
	for _, pid := range []int{t.Leader, -t.Leader} {
		if t.ownsSession && syscall.Kill(-t.Leader, 0) == nil && syscall.Kill(pid, 0) == nil {
			return []int{pid}, nil
		}
	}
	return nil, nil
}
