//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/roost/roost/workers/runtime/process"
)

// Surroundings are the working directory and the environment that the program started with.
func (s *Sandbox) Surroundings() (dir string, env []string) { return s.process.Cwd, s.process.Env }

// RunGuest runs a further program until it exits, and returns its code or why it did not start.
// Once wanted ends it stops its process group, and at once if patient has ended too.
func (s *Sandbox) RunGuest(wanted, patient context.Context, guest Guest) (code int, _ error) {
	// The file with its environment is then in memory, and goes with the sandbox even after a crash.
	folder, err := os.MkdirTemp(s.record.stateDir(), "guest-")
	if err != nil {
		return 0, errors.New("the sandbox has ended")
	}
	defer func() { _ = os.RemoveAll(folder) }() // or else with the sandbox
	abandoned, abandon := context.WithCancel(context.Background())
	defer abandon()
	// Its stderr is passed apart from that of runsc, whose messages are not for the caller.
	cmd, pidFile, err := s.execCommand(abandoned, Command{Args: guest.Args, Env: guest.Env, Dir: guest.Dir, Folder: folder}, guest.Terminal, "--pass-fd=3:2")
	if err != nil {
		return 0, err
	}
	const maxSaid = 2048
	said := &tail{limit: maxSaid}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = guest.Files[0], guest.Files[1], said, guest.Files[2:]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: guest.Terminal} // runsc passes the terminal's signals on
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	exited, tended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(tended)
		pid := awaitPid(pidFile, exited)
		guest.Started()
		select {
		case <-exited:
		case <-wanted.Done():
			s.endGuest(patient, pid, guest.Terminal, exited)
			abandon()
		}
	}()
	_ = cmd.Wait() // the code says
	close(exited)
	<-tended
	if _, err := os.Stat(pidFile); err != nil {
		cause := strings.TrimSpace(string(said.text))
		return 0, fmt.Errorf("%q cannot be run in %s of the sandbox:%s", guest.Args[0], guest.Dir, cause[strings.LastIndex(cause, ":")+1:])
	}
	return cmd.ProcessState.ExitCode(), nil
}

// awaitPid is empty if runsc exits first, or takes too long.
func awaitPid(file string, exited <-chan struct{}) string {
	for began := time.Now(); time.Since(began) < commandTimeout; {
		select {
		case <-exited:
			return ""
		case <-time.After(10 * time.Millisecond):
		}
		if pid, _ := os.ReadFile(file); len(pid) > 0 { // or else it has yet to start
			return string(pid)
		}
	}
	return ""
}

func (s *Sandbox) endGuest(patient context.Context, pid string, terminal bool, exited <-chan struct{}) {
	if pid == "" {
		return
	}
	send := func(signal string) {
		_, _ = s.runtime.ask(s.flags("kill", "--pgid", pid, s.record.ID, signal)...) // it has just ended
	}
	if patient.Err() == nil {
		if terminal {
			send("HUP") // a shell ignores SIGTERM, and passes this on to its jobs
		} else {
			send("TERM")
		}
		select {
		case <-exited:
		case <-patient.Done():
		case <-time.After(process.GuestGrace):
		}
	}
	send("KILL")
	select {
	case <-exited:
	case <-time.After(process.GuestGrace):
	}
}
