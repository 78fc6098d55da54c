//go:build linux

package sandbox

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/runtime/cgroup"
	"github.com/roost/roost/workers/runtime/network"
	"github.com/roost/roost/workers/runtime/process"
)

// Sandbox is a started program. Only one goroutine may stop it or save it.
type Sandbox struct {
	runtime *Runtime
	folder  string
	record  record
	limits  limits
	layout  layout
	process *specs.Process
	// hooks is set only for a warm sandbox.
	hooks *specs.Hooks
	// needs is what a checkpoint of it will require, without the open files.
	needs needs

	network *network.Network
	oom     *cgroup.MemoryWatch
	// runsc stays for as long as the program does, and exits with its code.
	runsc *process.Process

	// exceeded is set once a limit has ended it.
	exceeded atomic.Pointer[process.Excess]
	frozen   atomic.Bool
	// stopped closes when it has been stopped.
	stopped chan struct{}
}

// SelfURL is where every sandbox finds the SelfAPI of its spec.
func SelfURL() string { return network.SelfURL() }

// Pid is that of runsc.
func (s *Sandbox) Pid() int { return s.runsc.Pid() }

// Dial connects to a port of the program.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if s.network == nil {
		return nil, net.ErrClosed
	}
	return s.network.Dial(ctx, port)
}

// Exited closes when the program has ended. It must be stopped even then.
func (s *Sandbox) Exited() <-chan struct{} { return s.runsc.Exited() }

func (s *Sandbox) hasExited() bool { return waits.IsClosed(s.Exited()) }

// Exit says how the program ended. A signal shows as an exit code of 128 plus its number. Call it after Exited.
func (s *Sandbox) Exit() process.Exit {
	s.noteOutOfMemory()
	exit := s.runsc.Exit()
	exit.Over = s.exceeded.Load()
	return exit
}

func (s *Sandbox) noteOutOfMemory() {
	if s.oom != nil && s.oom.RanOut() {
		s.exceeded.CompareAndSwap(nil, &process.Excess{Limit: s.limits.given.GetMemory()})
	}
}

// Pids are those of the sandbox's processes on the worker. Any goroutine may call it.
func (s *Sandbox) Pids() []int { return s.record.Group.Processes() }

// Kill ends the sandbox, and does not wait. Any goroutine may call it. Stop must still follow.
func (s *Sandbox) Kill() { s.record.Group.Kill() }

// Freeze stops the sandbox where it is. It must not overlap with Stop.
func (s *Sandbox) Freeze() error {
	s.frozen.Store(true)
	return s.record.Group.Freeze()
}

// Thaw undoes Freeze.
func (s *Sandbox) Thaw() {
	if s.frozen.Swap(false) && s.record.Group.Thaw() != nil {
		s.record.Group.Kill() // so that it is seen to have ended, and does not just hang
	}
}

// Stop sends the program SIGTERM, and kills the sandbox once the grace period or ctx is over. It reports whether it
// had to kill. The error is nil when nothing is left of the sandbox.
func (s *Sandbox) Stop(ctx context.Context, how process.Stop) (killed bool, err error) {
	if how.Grace > 0 && ctx.Err() == nil && !s.hasExited() && s.runtime != nil && s.record.ID != "" {
		ctx, cancel := context.WithTimeout(ctx, how.Grace)
		defer cancel()
		signal := "TERM"
		if how.Interrupt {
			signal = "INT"
		}
		_ = s.record.Group.Thaw() // an earlier worker may have frozen it
		// If this fails, the sandbox has just ended or is killed below.
		_, _ = output(s.runtime.command(ctx, s.flags("kill", s.record.ID, signal)...))
		select {
		case <-s.Exited():
		case <-ctx.Done():
		}
	}
	return !s.hasExited(), s.destroy()
}

// destroy kills the sandbox and releases all that it holds, however far its start has got. A second call does nothing.
func (s *Sandbox) destroy() (err error) {
	select {
	case <-s.stopped:
		return nil
	default:
		close(s.stopped)
	}
	if s.oom != nil {
		s.noteOutOfMemory()
		s.oom.Close()
	}
	if s.record.ID != "" {
		err = s.record.remove(s.folder)
	}
	if s.runsc != nil {
		_, stopErr := s.runsc.Stop(context.Background(), process.Stop{})
		err = errors.Join(err, stopErr)
	}
	if s.network != nil {
		s.network.Close()
	}
	return err
}
