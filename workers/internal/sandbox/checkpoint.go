//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
)

// Checkpoint fills an empty directory with all of the program but its writable mounts. The
// program never runs again, and the sandbox must be stopped. After an error it is frozen, and
// can go on unless it has exited.
func (s *Sandbox) Checkpoint(ctx context.Context, dir string) error {
	group := s.record.Group
	err := errors.Join(group.Thaw(), group.LimitCPU(0))
	if s.limits.memory > 0 {
		err = errors.Join(err, group.LimitMemory(2*s.limits.memory+ownMemory)) // what it writes is charged to it
	}
	if err == nil {
		err = s.save(ctx, dir)
	}
	if err == nil {
		return nil
	}
	_ = os.RemoveAll(dir) // now, so that its pages no longer count
	s.goOnFrozen()
	return cmp.Or(ctx.Err(), err)
}

// CheckpointAside is Checkpoint for a sandbox that is to go on. It calls meanwhile before the
// program can have moved, and leaves the sandbox frozen, unless that has exited.
func (s *Sandbox) CheckpointAside(ctx context.Context, dir string, meanwhile func() error) error {
	if err := s.Checkpoint(ctx, dir); err != nil {
		return err
	}
	defer s.goOnFrozen()
	if err := meanwhile(); err != nil || s.limits.memory == 0 {
		return err
	}
	return disk.SyncTree(ctx, dir) // its pages are charged to the sandbox, and only clean ones give way to the limit
}

// goOnFrozen undoes what a checkpoint has changed, or else ends the sandbox.
func (s *Sandbox) goOnFrozen() {
	group := s.record.Group
	_, stuck := s.runtime.ask(s.flags("resume", s.record.ID)...)
	if s.limits.memory > 0 {
		stuck = errors.Join(stuck, group.LimitMemory(s.limits.memory))
	}
	if errors.Join(stuck, group.LimitCPU(s.limits.milliCPU), s.Freeze()) != nil {
		group.Kill()
		<-s.Exited()
	}
}

// save leaves the sandbox there, paused: gVisor would otherwise end it even if the checkpoint failed.
func (s *Sandbox) save(ctx context.Context, dir string) error {
	for _, args := range [][]string{{"pause"}, {"checkpoint", "--leave-running", "--image-path", dir}} {
		if _, err := output(s.runtime.command(ctx, s.flags(append(args, s.record.ID)...)...)); err != nil {
			return err
		}
	}
	// Only now, since until a checkpoint gVisor also holds files that the program has long closed.
	text, err := json.Marshal(needs{RunscBuild: s.needs.GetRunscBuild(), CPUFeatures: s.needs.GetCpuFeatures(), Files: s.openShownFiles()})
	return errors.Join(err, os.WriteFile(filepath.Join(dir, needsFile), text, 0o600))
}

// ownMemory is ample for gVisor to save itself.
const ownMemory = 64 << 20

// admit returns what a checkpoint needs, or ErrMismatch.
func (r *Runtime) admit(dir string, v view) (*v1.SandboxPlatform, error) {
	saved, err := readNeeds(dir)
	if err != nil {
		return nil, err
	}
	if lacking := r.platform.Lacks(saved.platform()); lacking != "" {
		return nil, fmt.Errorf("%w: it needs %s", ErrMismatch, lacking)
	}
	for _, was := range saved.Files {
		if now, err := r.describe(was.Path, v.hostPath(was.Path)); err != nil || now != was {
			return nil, fmt.Errorf("%w: the program has %s open, and the worker's is no longer the same", ErrMismatch, was.Path)
		}
	}
	return saved.platform(), nil
}
