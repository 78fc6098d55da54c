// Package process is the PROCESS runtime's launcher: it starts a program, and
// ends it together with all that it started.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// Spec says what to start.
type Spec struct {
	// Path is a file, or a bare name to find on this process's PATH.
	Path string
	Args []string
	// Env is the whole environment. Of two entries with one name the later wins.
	Env []string
	Dir string
	// Output gets both standard output and standard error. It is a file, not a
	// pipe, so that a program can still write while it outlives this process.
	Output *os.File
	// Record is a file by which EndLeftovers finds the program after a crash.
	Record string
}

// Process is a started program.
type Process struct {
	tree   tree
	exited chan struct{}
	exit   string
}

// Start starts a program in a session of its own.
func Start(spec Spec) (*Process, error) {
	if info, err := os.Stat(spec.Dir); err != nil || !info.IsDir() {
		// Otherwise exec would blame the program's path.
		return nil, fmt.Errorf("the working directory %s does not exist", spec.Dir)
	}
	p := &Process{tree: tree{RunID: uuid.NewString(), Boot: bootID()}, exited: make(chan struct{})}
	// The intent first: a crash just after the fork still leaves a trace.
	if err := p.tree.save(spec.Record); err != nil {
		return nil, err
	}
	cmd := exec.Command(spec.Path, spec.Args...) //nolint:noctx // Stop ends it, and more gently
	cmd.Env, cmd.Dir = slices.Concat(spec.Env, []string{p.tree.marker()}), spec.Dir
	// No parent-death signal: the kernel sends it once for each of our threads that
	// the program passes through, and a second SIGTERM cuts many a save short.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Stdout, cmd.Stderr = spec.Output, spec.Output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.tree.Leader, p.tree.Started, p.tree.ours = cmd.Process.Pid, startTime(cmd.Process.Pid), true
	go func() {
		_ = cmd.Wait() // the state says how it ended
		p.exit = describeExit(cmd.ProcessState)
		close(p.exited)
	}()
	if err := p.tree.save(spec.Record); err != nil {
		_, notStopped := p.Stop(context.Background(), 0)
		return nil, errors.Join(err, notStopped)
	}
	return p, nil
}

// Exited closes when the program itself has ended. Its children may live on until Stop.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Exit says how the program ended, such as "exited with code 3". Call it after Exited.
func (p *Process) Exit() string { return p.exit }

// Stop sends one SIGTERM to the program, then one to each descendant that is left,
// and SIGKILL once the grace period or ctx is over. It reports whether it came to
// that, and returns nil when no process is left.
func (p *Process) Stop(ctx context.Context, grace time.Duration) (killed bool, err error) {
	return p.tree.end(ctx, grace, p.exited)
}

func describeExit(state *os.ProcessState) string {
	if state == nil {
		return "was lost"
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return "was ended by " + unix.SignalName(status.Signal())
	}
	return fmt.Sprint("exited with code ", state.ExitCode())
}
