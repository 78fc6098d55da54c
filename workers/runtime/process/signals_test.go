package process

import (
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
)

func TestProgramsDoNotInheritAnIgnoredHangUp(t *testing.T) {
	survives := func() bool { return exec.CommandContext(t.Context(), "sh", "-c", "kill -HUP $$").Run() == nil }
	signal.Ignore(syscall.SIGHUP)
	t.Cleanup(func() { signal.Reset(syscall.SIGHUP) })
	if !survives() {
		t.Fatal("the signal is not ignored to begin with")
	}
	KeepHangUpsForPrograms()
	if survives() {
		t.Fatal("a program still ignores the signal")
	}
}
