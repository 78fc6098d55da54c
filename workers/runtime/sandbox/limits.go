//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

const (
	defaultProcesses = 1024
	// gvisorMemory is ample for gVisor's own needs while it writes a checkpoint.
	gvisorMemory = 64 << 20
)

// limits are a spec's, as numbers. 0 means none.
type limits struct {
	// given is kept for messages, which quote a limit as the user wrote it.
	given                  *v1.Limits
	milliCPU, memory, disk int64
	processes              uint64
}

// limitsOf takes limits that the server has validated, or nil.
func limitsOf(given *v1.Limits) limits {
	l := limits{given: given, processes: uint64(cmp.Or(given.GetProcesses(), defaultProcesses))}
	l.milliCPU, _ = quantity.MilliCPU(given.GetCpu())
	l.memory, _ = quantity.Bytes(given.GetMemory())
	l.disk, _ = quantity.Bytes(given.GetDisk())
	return l
}

// overlayFlag has runsc keep changes to the root in memory, up to the disk limit.
func (l limits) overlayFlag() string {
	if l.disk > 0 {
		return fmt.Sprint("--overlay2=root:memory,size=", l.disk)
	}
	return "--overlay2=root:memory"
}

// setLimits gives the control group the sandbox's limits. That on CPU is milliCPU thousandths of a core, or 0 for none.
func (s *Sandbox) setLimits(milliCPU int64) error {
	// gVisor applies the limit on processes to each user, and root can be many users. The limit on tasks bounds them
	// all, with room for gVisor's own threads.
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

// enforceLimits sets the limits of a sandbox that runs already. A failure is only logged, since it is no reason to
// lose the program's memory.
func (s *Sandbox) enforceLimits() {
	if err := s.setLimits(s.limits.milliCPU); err != nil {
		s.runtime.settings.Logger.Warn("a sandbox has higher limits than its own until its next checkpoint",
			zap.String("sandbox", s.record.ID), zap.Error(err))
	}
}

// liftLimits makes room for a checkpoint. If that fails, the checkpoint only takes longer.
func (s *Sandbox) liftLimits() {
	var err error
	if s.limits.milliCPU > 0 {
		err = s.record.Group.LimitCPU(0)
	}
	if s.limits.memory > 0 {
		err = errors.Join(err, s.record.Group.LimitMemory(2*s.limits.memory+gvisorMemory)) // the checkpoint's page cache counts too
	}
	if err != nil {
		s.runtime.settings.Logger.Warn("a sandbox is saved without its limits lifted", zap.String("sandbox", s.record.ID), zap.Error(err))
	}
}
