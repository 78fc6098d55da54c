//go:build linux

package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sandboxes"
	"github.com/roost/roost/workers/internal/disk"
)

const (
	// kernelFile is gVisor's own state, without the program's pages.
	kernelFile = "checkpoint.img"
	// shownRoot is where gVisor's processes have the sandbox's files.
	shownRoot = "/root"
)

// Checkpoint ends the program and fills an empty directory with all of it but its writable
// mounts. The sandbox must be stopped afterwards, and is lost if this fails.
func (s *Sandbox) Checkpoint(ctx context.Context, dir string) error {
	group := s.record.Group
	err := errors.Join(group.Thaw(), group.LimitCPU(0))
	if s.limits.memory > 0 {
		err = errors.Join(err, group.LimitMemory(2*s.limits.memory+ownMemory)) // what it writes is charged to it
	}
	if err != nil {
		return err
	}
	open := s.openShownFiles()
	if _, err := output(s.runtime.command(ctx, s.flags("checkpoint", "--image-path", dir, s.record.ID)...)); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	kernel, err := os.ReadFile(filepath.Join(dir, kernelFile))
	if err != nil {
		return err
	}
	saved := needs{RunscBuild: s.needs.GetRunscBuild(), CPUFeatures: s.needs.GetCpuFeatures()}
	// gVisor also holds files that the program has long closed. Those it forgets in a checkpoint.
	saved.Files = slices.DeleteFunc(open, func(file shownFile) bool { return !bytes.Contains(kernel, []byte(filepath.Base(file.Path))) })
	text, err := json.Marshal(saved)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, needsFile), text, 0o600))
}

// ownMemory is ample for gVisor to save itself.
const ownMemory = 64 << 20

// openShownFiles describes the worker's files that the sandbox has open and that someone
// may change, as it has them: the worker's may have been replaced already.
func (s *Sandbox) openShownFiles() (files []shownFile) {
	for _, link := range s.openFiles() {
		if name, shown := shownName(link); shown && s.view.hostPath(name) != "" {
			if file, err := s.runtime.describe(name, link); err == nil {
				files = append(files, file)
			}
		}
	}
	slices.SortFunc(files, func(a, b shownFile) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(files)
}

// shownName is the sandbox's path of the file behind a link in /proc.
func shownName(link string) (string, bool) {
	target, _ := os.Readlink(link) // it has just been closed
	name, shown := strings.CutPrefix(strings.TrimSuffix(target, " (deleted)"), shownRoot+"/")
	return "/" + name, shown
}

// hostPath is empty for a file that is the sandbox's own, or its image's.
func (v view) hostPath(name string) string {
	for _, mount := range slices.Backward(v.mounts) {
		switch {
		case !sandboxes.Within(name, mount.Path):
		case mount.Own:
			return ""
		default:
			return mount.Host + name[len(mount.Path):]
		}
	}
	if !v.rootMayChange || v.ownFiles()[name] != "" {
		return ""
	}
	return v.root + name
}

type fileVersion struct {
	device, inode uint64
	changed       syscall.Timespec
}

// describe sums each version of a file up only once.
func (r *Runtime) describe(name, host string) (_ shownFile, err error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(host, &stat); err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return shownFile{}, cmp.Or(err, os.ErrInvalid)
	}
	version := fileVersion{stat.Dev, stat.Ino, stat.Ctim}
	known, _ := r.sums.Load(version)
	sum, ok := known.(uint32)
	if !ok {
		if sum, err = disk.Checksum(host); err != nil {
			return shownFile{}, err
		}
		r.sums.Store(version, sum)
	}
	return shownFile{name, stat.Size, sum}, nil
}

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
