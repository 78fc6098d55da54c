package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// daemon is a process that can be started again and again.
type daemon struct {
	// Launch, if set, starts the process: in a network namespace, say.
	Launch func(*exec.Cmd) error
	// LogPath is beside the data directory, unless it is set.
	LogPath string

	cmd    *exec.Cmd
	exited chan struct{}
}

// start returns once ready says so. If the process exits instead, the error has its log.
func (d *daemon) start(ctx context.Context, binary string, args, env []string, ready func() bool) error {
	log, err := os.OpenFile(d.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd, exited := exec.CommandContext(context.WithoutCancel(ctx), binary, args...), make(chan struct{})
	cmd.Env, cmd.Stderr = Environment(env...), log
	launch := d.Launch
	if launch == nil {
		launch = (*exec.Cmd).Start
	}
	if err := errors.Join(launch(cmd), log.Close()); err != nil {
		return err
	}
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop reads the state
		close(exited)
	}()
	return Await("roost "+args[0]+" to be ready", func() (bool, error) {
		if !d.Running() {
			return false, fmt.Errorf("it ended with %s:\n%s", cmd.ProcessState, d.Log())
		}
		return ready(), nil
	})
}

// Signal sends one to the newest start.
func (d *daemon) Signal(signal syscall.Signal) error { return d.cmd.Process.Signal(signal) }

// Pid is that of the newest start.
func (d *daemon) Pid() int { return d.cmd.Process.Pid }

// Running reports whether the process lives.
func (d *daemon) Running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.cmd != nil
	}
}

// Stop sends SIGTERM, and returns an error unless it then exits with 0.
func (d *daemon) Stop() error {
	if !d.Running() {
		return nil
	}
	_, _ = d.Signal(syscall.SIGTERM), d.Signal(syscall.SIGCONT) // it may just have ended
	select {
	case <-d.exited:
	case <-time.After(Timeout):
		d.Kill()
	}
	if !d.cmd.ProcessState.Success() {
		return fmt.Errorf("it ended with %s", d.cmd.ProcessState)
	}
	return nil
}

// Kill is kill -9.
func (d *daemon) Kill() {
	_ = d.cmd.Process.Kill() // it may just have ended
	<-d.exited
}

// Log is all that it has printed, over all starts.
func (d *daemon) Log() string {
	text, _ := os.ReadFile(d.LogPath)
	return string(text)
}
