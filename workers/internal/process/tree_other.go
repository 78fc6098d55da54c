//go:build unix && !linux

package process

import "syscall"

func bootID() string { return "" }

func startTime(int) uint64 { return 0 }

// members can see only the process group without /proc, and cannot tell after a
// crash whether that is still the program's.
func (t *tree) members() ([]int, error) {
	for _, pid := range []int{t.Leader, -t.Leader} {
		if t.ours && syscall.Kill(-t.Leader, 0) == nil && syscall.Kill(pid, 0) == nil {
			return []int{pid}, nil
		}
	}
	return nil, nil
}
