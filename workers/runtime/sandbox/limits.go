//go:build linux

package sandbox

import (
	"errors"

	"go.uber.org/zap"
)

// ownMemory is ample for gVisor to save itself.
const ownMemory = 64 << 20

// setLimits gives the control group the sandbox's limits, with so many thousandths of a core or 0 for all.
func (s *Sandbox) setLimits(milliCPU int64) error {
	// gVisor counts the program's processes by user. This is for root, who can be many users.
	const tasksEach, ownTasks = 4, 512
	group := s.record.Group
	err := group.LimitTasks(int(s.limits.processes)*tasksEach + ownTasks)
	if s.limits.memory > 0 {
		err = errors.Join(err, group.LimitMemory(s.limits.memory))
	}
	if s.limits.milliCPU > 0 {
		err = errors.Join(err, group.LimitCPU(milliCPU))
	}
	return err
}

// enforceLimits is for a sandbox that runs already. A failure is no reason to lose the program's memory.
func (s *Sandbox) enforceLimits() {
	if err := s.setLimits(s.limits.milliCPU); err != nil {
		s.runtime.settings.Logger.Warn("a sandbox has higher limits than its own until its next checkpoint", zap.String("sandbox", s.record.ID), zap.Error(err))
	}
}

// liftLimits makes room for a checkpoint. If that fails, the checkpoint only takes longer.
func (s *Sandbox) liftLimits() {
	var err error
	if s.limits.milliCPU > 0 {
		err = s.record.Group.LimitCPU(0)
	}
	if s.limits.memory > 0 {
		err = errors.Join(err, s.record.Group.LimitMemory(2*s.limits.memory+ownMemory)) // what it writes is charged to it
	}
	if err != nil {
		s.runtime.settings.Logger.Warn("a sandbox is saved without its limits lifted", zap.String("sandbox", s.record.ID), zap.Error(err))
	}
}
