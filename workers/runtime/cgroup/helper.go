//go:build linux

package cgroup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// helperTimeout bounds a helper's start, which may wait for systemd, and its end.
const helperTimeout = time.Minute

// helper is a shell that waits on a pipe from this process, and so learns of its end even after kill -9.
type helper struct {
	pid int
	// end closes the pipe, and returns once the shell has exited.
	end func()
}

// startHelper returns once the shell runs, under the wrapper command if there is one. It runs the script in dir at its end.
func startHelper(dir, script string, wrapper ...string) (*helper, error) {
	args := slices.Concat(wrapper, []string{"/bin/sh", "-c", "echo; read -r line\n" + script})
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	var stderr bytes.Buffer
	// In a session of its own, it misses the Ctrl-C that is meant for this process.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	kill := func() { _ = cmd.Process.Kill() } // it fails if the shell has just ended
	timer := time.AfterFunc(helperTimeout, kill)
	_, err := io.ReadFull(out, make([]byte, 1))
	timer.Stop()
	if err != nil {
		kill()
		_ = cmd.Wait() // the error below has its state
		return nil, fmt.Errorf("%s: %.500s", args[0], cmp.Or(strings.TrimSpace(stderr.String()), cmd.ProcessState.String()))
	}
	// This also keeps the pipe from being collected, and so closed, once nothing refers to the helper.
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // nothing more can be done about a failure
	}()
	return &helper{pid: cmd.Process.Pid, end: func() {
		defer time.AfterFunc(helperTimeout, kill).Stop()
		_ = in.Close() // it may be closed already
		<-exited
	}}, nil
}
