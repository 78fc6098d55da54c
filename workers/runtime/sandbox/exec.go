//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roost/roost/workers/runtime/process"
)

// DirAndEnv returns the working directory and the environment that the sandbox's program started with.
func (s *Sandbox) DirAndEnv() (dir string, env []string) { return s.process.Cwd, s.process.Env }

// Exec runs a command in the sandbox until it exits, and returns its code or why it did not start. It calls started
// once the command runs, or never will. The end of ctx stops the command's process group, and the end of graceCtx
// cuts its grace period short.
func (s *Sandbox) Exec(ctx, graceCtx context.Context, command Command, stdio Stdio, started func()) (code int, _ error) {
	// In the state directory the file with its environment is in memory, and is removed with the sandbox even after a crash.
	folder, err := os.MkdirTemp(s.record.stateDir(), "guest-")
	if err != nil {
		return 0, errors.New("the sandbox has ended")
	}
	defer func() { _ = os.RemoveAll(folder) }() // what stays is removed with the sandbox
	runscCtx, killRunsc := context.WithCancel(context.Background())
	defer killRunsc()
	// The command's stderr is passed apart from that of runsc, whose messages are not for the caller.
	cmd, pidFile, err := s.execCommand(runscCtx, command, folder, stdio.Terminal, "--pass-fd=3:2")
	if err != nil {
		return 0, err
	}
	const maxMessageBytes = 2048
	messages := &tail{limit: maxMessageBytes}
	cmd.Stdin, cmd.Stdout = stdio.Files[0], stdio.Files[1]
	cmd.Stderr, cmd.ExtraFiles = messages, stdio.Files[2:]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: stdio.Terminal} // runsc passes the terminal's signals on
	if err := cmd.Start(); err != nil {
		return 0, err
	}

	exited, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		pid := awaitPid(pidFile, exited)
		started()
		select {
		case <-exited:
		case <-ctx.Done():
			s.stopCommand(graceCtx, pid, stdio.Terminal, exited)
			killRunsc()
		}
	}()
	_ = cmd.Wait() // the exit code tells how it went
	close(exited)
	<-watched

	// Without a pid file the command never started, and the last clause of runsc's message says why.
	if _, err := os.Stat(pidFile); err != nil {
		cause := strings.TrimSpace(string(messages.text))
		cause = cause[strings.LastIndex(cause, ":")+1:]
		return 0, fmt.Errorf("%q cannot be run in %s of the sandbox:%s", command.Args[0], command.Dir, cause)
	}
	return cmd.ProcessState.ExitCode(), nil
}

// awaitPid returns the command's pid in the sandbox. It is empty if runsc exits first, or takes too long.
func awaitPid(file string, exited <-chan struct{}) string {
	const pollInterval = 10 * time.Millisecond
	for began := time.Now(); time.Since(began) < commandTimeout; {
		select {
		case <-exited:
			return ""
		case <-time.After(pollInterval):
		}
		if pid, _ := os.ReadFile(file); len(pid) > 0 { // the file is missing until the command has started
			return string(pid)
		}
	}
	return ""
}

// stopCommand asks a command's process group to end, and kills it after the grace period.
func (s *Sandbox) stopCommand(graceCtx context.Context, pid string, terminal bool, exited <-chan struct{}) {
	if pid == "" {
		return
	}
	send := func(signal string) {
		_, _ = s.runtime.call(s.flags("kill", "--pgid", pid, s.record.ID, signal)...) // it fails if the group has just ended
	}
	if graceCtx.Err() == nil {
		if terminal {
			send("HUP") // a shell ignores SIGTERM, and passes this on to its jobs
		} else {
			send("TERM")
		}
		select {
		case <-exited:
		case <-graceCtx.Done():
		case <-time.After(process.ExecGrace):
		}
	}
	send("KILL")
	select {
	case <-exited:
	case <-time.After(process.ExecGrace):
	}
}

// ExecOutput runs a command in the sandbox until it exits or ctx ends, with its temporary files in folder.
// It returns the exit code, and at most limit bytes from the end of the output.
func (s *Sandbox) ExecOutput(ctx context.Context, command Command, folder string, limit int) (code int, output string, _ error) {
	cmd, pidFile, err := s.execCommand(ctx, command, folder, false)
	if err != nil {
		return 0, "", err
	}
	out := &tail{limit: limit}
	cmd.Stdout, cmd.Stderr = out, out
	// Killing runsc would leave the command running. If this fails, runsc is killed a second later all the same.
	cmd.Cancel = func() error {
		if pid, err := os.ReadFile(pidFile); err == nil {
			_, _ = s.runtime.call(s.flags("kill", "--pid", string(pid), s.record.ID, "KILL")...)
		}
		return nil
	}
	err = cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return cmd.ProcessState.ExitCode(), strings.TrimSpace(string(out.text)), err
}

// execCommand returns a `runsc exec`, and the file to which that writes the command's pid once it has started.
func (s *Sandbox) execCommand(
	ctx context.Context, command Command, folder string, terminal bool, flags ...string,
) (_ *exec.Cmd, pidFile string, _ error) {
	if s.process == nil || s.runtime == nil {
		return nil, "", net.ErrClosed
	}
	spec := *s.process
	spec.Args, spec.Env, spec.Cwd = command.Args, command.Env, command.Dir
	spec.Terminal = terminal
	text, err := json.Marshal(spec)
	if err != nil {
		return nil, "", err
	}
	specFile, pidFile := filepath.Join(folder, "process.json"), filepath.Join(folder, "pid")
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(specFile, text, 0o600)); err != nil {
		return nil, "", err
	}
	args := slices.Concat([]string{"exec", "--process", specFile, "--internal-pid-file", pidFile}, flags, []string{s.record.ID})
	return s.runtime.command(ctx, s.flags(args...)...), pidFile, nil
}

// tail is a writer that keeps the last limit bytes.
type tail struct {
	limit int
	text  []byte
}

func (t *tail) Write(piece []byte) (int, error) {
	t.text = append(t.text, piece...)
	t.text = t.text[max(0, len(t.text)-t.limit):]
	return len(piece), nil
}
