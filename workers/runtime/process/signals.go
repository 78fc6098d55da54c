package process

import (
	"os"
	"os/signal"
	"syscall"
)

// KeepHangUpsForPrograms is for a worker under nohup, which goes on dropping SIGHUP. A program
// would inherit a signal that is ignored, but not one that is caught.
func KeepHangUpsForPrograms() {
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
}
