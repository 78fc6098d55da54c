//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/roost/roost/proto/sys/disk"
)

// Checkpoint saves all of the sandbox but its writable mounts into an empty directory, and then calls finish. The
// program never runs again, and the sandbox must be stopped. After an error it is frozen, and can be thawed unless it
// has exited.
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
	_ = os.RemoveAll(dir) // before the limits return, since its page cache counts against them
	s.resumeFrozen()
	return cmp.Or(ctx.Err(), err)
}

// CheckpointAside is Checkpoint for a sandbox that is to go on. It leaves the sandbox frozen, unless that has exited.
func (s *Sandbox) CheckpointAside(ctx context.Context, dir string, finish func() error) error {
	if err := s.Checkpoint(ctx, dir, finish); err != nil {
		return err
	}
	defer s.resumeFrozen()
	if s.limits.memory == 0 {
		return nil
	}
	// The checkpoint's page cache counts against the memory limit, and the kernel can reclaim only clean pages.
	return disk.SyncTree(ctx, dir)
}

// resumeFrozen undoes the pause and the lifted limits of a checkpoint, and leaves the sandbox frozen. If that fails it
// kills the sandbox, which could never run again.
func (s *Sandbox) resumeFrozen() {
	_, resumeErr := s.runtime.call(s.flags("resume", s.record.ID)...)
	if errors.Join(resumeErr, s.Freeze()) != nil {
		s.record.Group.Kill()
		<-s.Exited()
		return
	}
	s.enforceLimits()
}

// save writes the checkpoint and leaves the sandbox paused. Without --leave-running, gVisor would end it even if the
// checkpoint failed.
func (s *Sandbox) save(ctx context.Context, dir string) error {
	for _, args := range [][]string{{"pause"}, {"checkpoint", "--leave-running", "--image-path", dir}} {
		if _, err := output(s.runtime.command(ctx, s.flags(append(args, s.record.ID)...)...)); err != nil {
			return err
		}
	}
	// The open files are listed after the checkpoint. Until one, gVisor also holds files that the program has long
	// closed.
	saved := s.needs
	saved.Files = s.openHostFiles()
	return cmp.Or(s.checkUnlinkedFiles(ctx), saved.write(dir))
}

// checkRestorable returns what a checkpoint needs, or ErrMismatch if this worker lacks some of it.
func (r *Runtime) checkRestorable(dir string, v layout) (needs, error) {
	saved, err := readNeeds(dir)
	if err != nil {
		return needs{}, err
	}
	if lacking := r.platform.Lacks(saved.platform()); lacking != "" {
		return needs{}, fmt.Errorf("%w: it needs %s", ErrMismatch, lacking)
	}
	for _, was := range saved.Files {
		if now, err := r.fingerprint(was.Path, v.hostPath(was.Path)); err != nil || now != was {
			return needs{}, fmt.Errorf("%w: the program has %s open, and the worker's is no longer the same", ErrMismatch, was.Path)
		}
	}
	saved.Files = nil
	return saved, nil
}

// MemoryBytes is about the size that a checkpoint would have: that of the files in which gVisor keeps the sandbox's
// memory and root.
func (s *Sandbox) MemoryBytes() (bytes int64) {
	seen := map[uint64]bool{}
	for _, link := range s.openFiles() {
		var stat syscall.Stat_t
		target, _ := os.Readlink(link) // it fails if the file has just been closed
		if strings.HasPrefix(target, "/memfd:") && syscall.Stat(link, &stat) == nil && !seen[stat.Ino] {
			seen[stat.Ino] = true
			bytes += stat.Blocks * blockBytes
		}
	}
	return bytes
}
