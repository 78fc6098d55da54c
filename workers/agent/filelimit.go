package agent

import (
	"syscall"

	"go.uber.org/zap"
)

// AffordableRuns lowers a limit on executables until they would use at most half of the files that this process may open.
func AffordableRuns(wanted uint32, logger *zap.Logger) uint32 {
	const perRun = 3
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || uint64(wanted) <= limit.Cur/2/perRun {
		return wanted
	}
	affordable := uint32(limit.Cur / 2 / perRun)
	logger.Info("the limit on open files lowers --max-executables", zap.Uint64("files", limit.Cur), zap.Uint32("executables", affordable))
	return affordable
}
