//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/roost/roost/proto/sys/disk"
)

// Checkpoint fills an empty directory with all of the program but its writable mounts, and then calls finish.
// The program never runs again, and the sandbox must be stopped. After an error it is frozen, and
// can go on unless it has exited.
func (s *Sandbox) Checkpoint(ctx context.Context, dir string, finish func() error) error {
	s.liftLimits()
	err := s.record.Group.Thaw()
	if err == nil {
		err = s.save(ctx, dir)
	}
	if err == nil {
		err = finish()
	}
	if err == nil {
		return nil
	}
	_ = os.RemoveAll(dir) // now, so that its pages no longer count
	s.goOnFrozen()
	return cmp.Or(ctx.Err(), err)
}

// CheckpointAside is Checkpoint for a sandbox that is to go on. It leaves the sandbox frozen, unless that has exited.
func (s *Sandbox) CheckpointAside(ctx context.Context, dir string, finish func() error) error {
	if err := s.Checkpoint(ctx, dir, finish); err != nil {
		return err
	}
	defer s.goOnFrozen()
	if s.limits.memory == 0 {
		return nil
	}
	return disk.SyncTree(ctx, dir) // its pages are charged to the sandbox, and only clean ones give way to the limit
}

// goOnFrozen undoes what a checkpoint has changed. It ends a sandbox that could never run again.
func (s *Sandbox) goOnFrozen() {
	_, stuck := s.runtime.call(s.flags("resume", s.record.ID)...)
	if errors.Join(stuck, s.Freeze()) != nil {
		s.record.Group.Kill()
		<-s.Exited()
		return
	}
	s.enforceLimits()
}

// save leaves the sandbox there, paused: gVisor would otherwise end it even if the checkpoint failed.
func (s *Sandbox) save(ctx context.Context, dir string) error {
	for _, args := range [][]string{{"pause"}, {"checkpoint", "--leave-running", "--image-path", dir}} {
		if _, err := output(s.runtime.command(ctx, s.flags(append(args, s.record.ID)...)...)); err != nil {
			return err
		}
	}
	// Only now, since until a checkpoint gVisor also holds files that the program has long closed.
	saved := s.needs
	saved.Files = s.openShownFiles()
	return cmp.Or(s.checkUnlinkedFiles(ctx), saved.write(dir))
}

// admit returns what a checkpoint needs, or ErrMismatch.
func (r *Runtime) admit(dir string, v view) (needs, error) {
	saved, err := readNeeds(dir)
	if err != nil {
		return needs{}, err
	}
	if lacking := r.platform.Lacks(saved.platform()); lacking != "" {
		return needs{}, fmt.Errorf("%w: it needs %s", ErrMismatch, lacking)
	}
	for _, was := range saved.Files {
		if now, err := r.describe(was.Path, v.hostPath(was.Path)); err != nil || now != was {
			return needs{}, fmt.Errorf("%w: the program has %s open, and the worker's is no longer the same", ErrMismatch, was.Path)
		}
	}
	saved.Files = nil
	return saved, nil
}
