//go:build unix && !linux

package process

import "syscall"

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func bootID() string { return "" }

func startTime(int) uint64 { return 0 }

// members can see only the process group without /proc, and cannot tell after a
// crash whether that is still the program's.
func (t *tree) members() ([]int, error) {
	if t.ours && syscall.Kill(-t.Leader, 0) == nil {
		return []int{-t.Leader}, nil
	}
	return nil, nil
}
