//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/network"
)

// A Warm is a restore that was begun before anyone asked for it: its network, control group and
// mounts are made and gVisor has booted, and a hook keeps runsc from opening the checkpoint. It has
// nothing of any program. Its own directories are empty, and take the place of the program's.
type Warm struct {
	box   *Sandbox
	shape shape
	// A line in this pipe lets the hook end well. If the worker dies the hook fails, and runsc ends the sandbox.
	wait, release *os.File
	// Pipes are the named pipes that it has as standard output and error.
	Pipes [2]string
}

// A shape is equal for specs that one spare would serve.
type shape string

// fitsSpare reports whether it is an actor's sandbox, and all that it has to itself lies in its folder and can be moved.
func (spec Spec) fitsSpare() bool {
	return spec.DataDir != "" && !spec.Terminal && (spec.Root == "" || spec.RootIsImage) &&
		!slices.ContainsFunc(spec.Mounts, func(mount Mount) bool {
			// gVisor would make that working directory in the spare's own, which must stay empty.
			holdsDir := spec.Dir != mount.Path && sandboxes.Within(spec.Dir, mount.Path)
			return spec.owns(mount) && holdsDir || !spec.owns(mount) && mount.Writable
		})
}

func (spec Spec) owns(mount Mount) bool {
	return mount.Own && sandboxes.Within(mount.Host, spec.Folder)
}

// blank returns the spec of a spare in a folder. A restore takes arguments and environment from the checkpoint.
func (spec Spec) blank(folder string) Spec {
	blank := Spec{
		Folder: folder, Record: filepath.Join(folder, filepath.Base(spec.Record)), Root: spec.Root, RootIsImage: spec.RootIsImage, Mounts: slices.Clone(spec.Mounts),
		Args: []string{"spare"}, Dir: spec.Dir, User: spec.User, Limits: spec.Limits, Outbound: spec.Outbound,
	}
	for i, mount := range spec.Mounts {
		if spec.owns(mount) {
			blank.Mounts[i].Host = placeholder(folder, i)
		}
	}
	return blank
}

func placeholder(folder string, mount int) string { return filepath.Join(folder, strconv.Itoa(mount)) }

// shapeOf names the worker's files by their inodes, since a spare goes on showing one that has been replaced.
func (r *Runtime) shapeOf(spec Spec) (shape, error) {
	const anywhere = "/\x00"
	blank := spec.blank(anywhere)
	v, err := r.viewOf(blank)
	l := limitsOf(blank.Limits)
	var text strings.Builder
	fmt.Fprintf(&text, "%q %q %q %d %d %d %t", blank.Dir, blank.User, v.links, l.memory, l.disk, l.processes, network.PolicyOf(blank.Outbound).Open())
	for _, mount := range append(v.mounts, Mount{Host: v.root}) {
		var stat syscall.Stat_t
		if mount.Host != "" && !blank.owns(mount) {
			err = cmp.Or(err, syscall.Stat(mount.Host, &stat))
		}
		fmt.Fprintf(&text, " %#v %d %d", mount, stat.Dev, stat.Ino)
	}
	return shape(text.String()), err
}

// newSpare returns once it can be taken. After an error nothing is left of it.
func (r *Runtime) newSpare(ctx context.Context, like Spec) (*Warm, error) {
	id := newID()
	folder := filepath.Join(r.settings.WarmDir, id)
	spare := &Warm{box: r.newSandbox(id, folder, like), Pipes: [2]string{filepath.Join(folder, "stdout"), filepath.Join(folder, "stderr")}}
	if err := spare.boot(ctx, like); err != nil {
		return nil, errors.Join(err, spare.discard())
	}
	return spare, nil
}

func (p *Warm) boot(ctx context.Context, like Spec) (err error) {
	s, spec := p.box, like.blank(p.box.folder)
	// First, so that a file which is replaced meanwhile makes it fit nothing.
	if p.shape, err = s.runtime.shapeOf(like); err != nil {
		return err
	}
	err = os.MkdirAll(spec.Folder, 0o700)
	for _, mount := range spec.Mounts {
		if spec.owns(mount) {
			err = cmp.Or(err, os.Mkdir(mount.Host, 0o700))
		}
	}
	for i, path := range []string{os.DevNull, p.Pipes[0], p.Pipes[1]} {
		file, unopened := openStream(path)
		defer func() { _ = file.Close() }() // runsc has its own copies by then
		spec.Files[i], err = file, cmp.Or(err, unopened)
	}
	if err = cmp.Or(err, s.plan(spec)); err != nil {
		return err
	}
	if p.wait, p.release, err = os.Pipe(); err != nil {
		return err
	}
	spec.Memory, s.hooks = s.record.memoryLink(), &specs.Hooks{CreateRuntime: []specs.Hook{{
		Path: "/bin/sh", Args: []string{"sh", "-c", `read -r line <"$0"`, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.wait.Fd())},
	}}}
	if err := s.boot(spec); err != nil {
		return err
	}
	return p.awaitMounts(ctx, spec)
}

// openStream makes a named pipe, unless it is given the null device. The pipe is open for reading too, as a log's is.
func openStream(path string) (*os.File, error) {
	if path == os.DevNull {
		return os.Open(path)
	}
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), path), err
}

// awaitMounts returns once the spare's directories may be renamed: gVisor has them in its root, and has gone in there.
func (p *Warm) awaitMounts(ctx context.Context, spec Spec) error {
	const poll = 10 * time.Millisecond
	hasAll := func(pid int) bool {
		return !slices.ContainsFunc(spec.Mounts, func(mount Mount) bool {
			return spec.owns(mount) && !sameFile(mount.Host, fmt.Sprint("/proc/", pid, "/root", mount.Path))
		})
	}
	for !slices.ContainsFunc(p.box.record.Group.Processes(), hasAll) {
		select {
		case <-p.box.Exited():
			return cmp.Or(p.box.startFailure(), errors.New("runsc has exited"))
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, noFirst := os.Stat(a)
	second, noSecond := os.Stat(b)
	return noFirst == nil && noSecond == nil && os.SameFile(first, second)
}

// movePipes also shows that the folder is within reach of a rename.
func (p *Warm) movePipes(folder string) (err error) {
	for i, path := range p.Pipes {
		p.Pipes[i] = filepath.Join(folder, "spare."+filepath.Base(path))
		err = cmp.Or(err, os.Rename(path, p.Pipes[i]))
	}
	return err
}

// handTo makes the spare that of s, which has been planned, and lets the restore go on.
func (p *Warm) handTo(s *Sandbox, spec Spec) error {
	from := p.box
	// From here on, whoever cleans up the folder of s ends it.
	if err := os.Rename(filepath.Join(from.folder, recordFile), filepath.Join(s.folder, recordFile)); err != nil {
		return err
	}
	s.record, s.network, s.oom, s.runsc = from.record, from.network, from.oom, from.runsc
	from.record, from.network, from.oom, from.runsc = record{}, nil, nil, nil
	err := errors.Join(s.runsc.MoveRecord(spec.Record), os.Rename(filepath.Join(from.folder, errorLog), filepath.Join(s.folder, errorLog)),
		s.writeBundle(), os.Symlink(spec.Memory, s.record.memoryLink()))
	for i, mount := range spec.Mounts {
		if err == nil && spec.owns(mount) {
			err = takePlace(placeholder(from.folder, i), mount.Host)
		}
	}
	if err == nil {
		err = s.connect(spec)
	}
	if err == nil {
		_, err = p.release.WriteString("\n")
	}
	return err
}

// takePlace gives an empty directory the entries, mode and name of another. A mount follows it there.
// Until it has them all nothing has that name, so no program can start over a part of them.
func takePlace(empty, dir string) error {
	draft := dir + ".partial"
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err := os.Rename(dir, draft); err != nil {
		return err
	}
	entries, err := os.ReadDir(draft)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = os.Rename(filepath.Join(draft, entries[i].Name()), filepath.Join(empty, entries[i].Name()))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(empty, info.Mode()), os.Remove(draft)); err != nil {
		return err
	}
	return os.Rename(empty, dir)
}

// discard ends what has not been handed on.
func (p *Warm) discard() error {
	// Last, or a hook that starts late could open another file of that number.
	defer func() { _, _ = p.wait.Close(), p.release.Close() }() // either may be nil
	if err := p.box.destroy(); err != nil {
		return err // its record stays for the next worker
	}
	return os.RemoveAll(p.box.folder)
}
