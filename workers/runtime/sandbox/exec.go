//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Exec runs a further program in the sandbox until it exits or ctx ends. It returns the
// exit code and at most so much of the end of its output.
func (s *Sandbox) Exec(ctx context.Context, command Command, limit int) (code int, printed string, _ error) {
	cmd, pidFile, err := s.execCommand(ctx, command, false)
	if err != nil {
		return 0, "", err
	}
	out := &tail{limit: limit}
	cmd.Stdout, cmd.Stderr = out, out
	// Killing runsc would leave the program running. That follows a second later, if this fails.
	cmd.Cancel = func() error {
		if pid, err := os.ReadFile(pidFile); err == nil {
			_, _ = s.runtime.ask(s.flags("kill", "--pid", string(pid), s.record.ID, "KILL")...)
		}
		return nil
	}
	err = cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return cmd.ProcessState.ExitCode(), strings.TrimSpace(string(out.text)), err
}

// execCommand returns a `runsc exec`, and the file to which that writes the program's pid once it has started.
func (s *Sandbox) execCommand(ctx context.Context, command Command, terminal bool, flags ...string) (_ *exec.Cmd, pidFile string, _ error) {
	if s.process == nil || s.runtime == nil {
		return nil, "", net.ErrClosed
	}
	process := *s.process
	process.Args, process.Env, process.Cwd, process.Terminal = command.Args, command.Env, command.Dir, terminal
	specFile, pidFile := filepath.Join(command.Folder, "process.json"), filepath.Join(command.Folder, "pid")
	text, err := json.Marshal(process)
	if err = errors.Join(err, os.MkdirAll(command.Folder, 0o700), os.WriteFile(specFile, text, 0o600)); err != nil {
		return nil, "", err
	}
	args := slices.Concat([]string{"exec", "--process", specFile, "--internal-pid-file", pidFile}, flags, []string{s.record.ID})
	return s.runtime.command(ctx, s.flags(args...)...), pidFile, nil
}

type tail struct {
	limit int
	text  []byte
}

func (t *tail) Write(piece []byte) (int, error) {
	t.text = append(t.text, piece...)
	t.text = t.text[max(0, len(t.text)-t.limit):]
	return len(piece), nil
}
