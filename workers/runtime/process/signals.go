package process

import (
	"os"
	"os/signal"
	"syscall"
)

// KeepHangUpsForPrograms keeps programs from inheriting an ignored SIGHUP from a worker under nohup. It catches and
// drops the signal instead, since exec resets a caught signal to its default and leaves an ignored one ignored.
func KeepHangUpsForPrograms() {
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
}
