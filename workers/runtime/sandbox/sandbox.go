//go:build linux

package sandbox

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	specs "github.com/opencontainers/runtime-spec/specs-go"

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
	view    view
	process *specs.Process
	// hooks are only a spare's.
	hooks *specs.Hooks
	// needs is what a checkpoint of it will need, but for the files.
	needs needs

	network *network.Network
	oom     *cgroup.MemoryWatch
	// runsc stays for as long as the program does, and exits with its code.
	runsc *process.Process

	over   atomic.Pointer[process.Excess]
	frozen atomic.Bool
	// ended closes when it has been stopped.
	ended chan struct{}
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

func (s *Sandbox) hasExited() bool {
	select {
	case <-s.Exited():
		return true
	default:
		return false
	}
}

// Exit says how the program ended. A signal shows as 128 more than its number. Call it after Exited.
func (s *Sandbox) Exit() process.Exit {
	s.noteExcess()
	exit := s.runsc.Exit()
	exit.Over = s.over.Load()
	return exit
}

func (s *Sandbox) noteExcess() {
	if s.oom != nil && s.oom.RanOut() {
		s.over.CompareAndSwap(nil, &process.Excess{Limit: s.limits.given.GetMemory()})
	}
}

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

// Stop sends the program SIGTERM, and kills the sandbox once the grace period or ctx is
// over. It reports whether it came to that. It returns nil when nothing is left.
func (s *Sandbox) Stop(ctx context.Context, how process.Stop) (killed bool, err error) {
	if how.Grace > 0 && ctx.Err() == nil && !s.hasExited() && s.runtime != nil && s.record.ID != "" {
		ctx, cancel := context.WithTimeout(ctx, how.Grace)
		defer cancel()
		signal := "TERM"
		if how.Interrupt {
			signal = "INT"
		}
		_ = s.record.Group.Thaw()                                                      // an earlier worker may have frozen it
		_, _ = output(s.runtime.command(ctx, s.flags("kill", s.record.ID, signal)...)) // it has just ended, or is killed below
		select {
		case <-s.Exited():
		case <-ctx.Done():
		}
	}
	return !s.hasExited(), s.destroy()
}

func (s *Sandbox) destroy() (err error) {
	select {
	case <-s.ended:
		return nil
	default:
		close(s.ended)
	}
	if s.oom != nil {
		s.noteExcess()
		s.oom.Close()
	}
	if s.record.ID != "" {
		err = s.record.remove(s.folder)
	}
	if s.runsc != nil {
		_, unstopped := s.runsc.Stop(context.Background(), process.Stop{})
		err = errors.Join(err, unstopped)
	}
	if s.network != nil {
		s.network.Close()
	}
	return err
}
