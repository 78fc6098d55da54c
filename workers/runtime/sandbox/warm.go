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

// A Warm sandbox is a restore that was begun before anyone asked for it: its network, control group and mounts are
// made and gVisor has booted, but an OCI hook keeps runsc from opening the checkpoint. It holds nothing of any
// program. Its own directories are empty placeholders, which later replace the program's.
type Warm struct {
	box *Sandbox
	key warmKey
	// wait and release are the ends of a pipe on which the hook blocks. A line written to it lets the restore go on.
	// If the worker dies the hook fails, and runsc ends the sandbox.
	wait, release *os.File
	// Pipes are the named pipes that it has as standard output and error.
	Pipes [2]string
}

// A warmKey is equal for specs that the same warm sandbox could serve.
type warmKey string

// fitsWarm reports whether a warm sandbox could serve the spec. It must be an actor's, and every directory that it has
// to itself must lie in its folder, where it can be moved.
func (spec Spec) fitsWarm() bool {
	return spec.DataDir != "" && !spec.Terminal && (spec.Root == "" || spec.RootIsImage) &&
		!slices.ContainsFunc(spec.Mounts, func(mount Mount) bool {
			// gVisor would make that working directory in the placeholder, which must stay empty.
			holdsDir := spec.Dir != mount.Path && sandboxes.Within(spec.Dir, mount.Path)
			return spec.owns(mount) && holdsDir || !spec.owns(mount) && mount.Writable
		})
}

// owns reports whether a mount is a directory of this sandbox alone.
func (spec Spec) owns(mount Mount) bool {
	return mount.Own && sandboxes.Within(mount.Host, spec.Folder)
}

// blank returns the spec of a warm sandbox in a folder, without anything of the program. A restore takes the arguments
// and the environment from the checkpoint.
func (spec Spec) blank(folder string) Spec {
	blank := Spec{
		Folder: folder, Record: filepath.Join(folder, filepath.Base(spec.Record)),
		Root: spec.Root, RootIsImage: spec.RootIsImage, Mounts: slices.Clone(spec.Mounts),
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

// warmKeyOf identifies the worker's files by their inodes, since a warm sandbox keeps the old file mounted when one is
// replaced.
func (r *Runtime) warmKeyOf(spec Spec) (warmKey, error) {
	const anywhere = "/\x00"
	blank := spec.blank(anywhere)
	v, err := r.layoutOf(blank)
	l := limitsOf(blank.Limits)
	var text strings.Builder
	outbound := network.PolicyOf(blank.Outbound).Open()
	fmt.Fprintf(&text, "%q %q %q %d %d %d %t", blank.Dir, blank.User, v.links, l.memory, l.disk, l.processes, outbound)
	for _, mount := range append(v.mounts, Mount{Host: v.root}) {
		var stat syscall.Stat_t
		if mount.Host != "" && !blank.owns(mount) {
			err = cmp.Or(err, syscall.Stat(mount.Host, &stat))
		}
		fmt.Fprintf(&text, " %#v %d %d", mount, stat.Dev, stat.Ino)
	}
	return warmKey(text.String()), err
}

// newWarm returns once the warm sandbox can be taken. After an error nothing is left of it.
func (r *Runtime) newWarm(ctx context.Context, like Spec) (*Warm, error) {
	id := newID()
	folder := filepath.Join(r.settings.WarmDir, id)
	pipes := [2]string{filepath.Join(folder, "stdout"), filepath.Join(folder, "stderr")}
	warm := &Warm{box: r.newSandbox(id, folder, like), Pipes: pipes}
	if err := warm.boot(ctx, like); err != nil {
		return nil, errors.Join(err, warm.discard())
	}
	return warm, nil
}

func (w *Warm) boot(ctx context.Context, like Spec) (err error) {
	s, spec := w.box, like.blank(w.box.folder)
	// The key is taken first, so that it matches no spec if a file is replaced during the boot.
	if w.key, err = s.runtime.warmKeyOf(like); err != nil {
		return err
	}
	err = os.MkdirAll(spec.Folder, 0o700)
	for _, mount := range spec.Mounts {
		if spec.owns(mount) {
			err = cmp.Or(err, os.Mkdir(mount.Host, 0o700))
		}
	}
	for i, path := range []string{os.DevNull, w.Pipes[0], w.Pipes[1]} {
		file, openErr := openStream(path)
		defer func() { _ = file.Close() }() // runsc has its own copies by then
		spec.Files[i] = file
		err = cmp.Or(err, openErr)
	}
	if err != nil {
		return err
	}
	if err := s.plan(spec); err != nil {
		return err
	}
	if w.wait, w.release, err = os.Pipe(); err != nil {
		return err
	}
	spec.Memory = s.record.memoryLink()
	s.hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{
		Path: "/bin/sh", Args: []string{"sh", "-c", `read -r line <"$0"`, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), w.wait.Fd())},
	}}}
	if err := s.boot(spec); err != nil {
		return err
	}
	return w.awaitMounts(ctx, spec)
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

// awaitMounts returns once the placeholders may be renamed: gVisor has mounted them in its root, and has changed to
// that root.
func (w *Warm) awaitMounts(ctx context.Context, spec Spec) error {
	const poll = 10 * time.Millisecond
	hasAll := func(pid int) bool {
		return !slices.ContainsFunc(spec.Mounts, func(mount Mount) bool {
			return spec.owns(mount) && !sameFile(mount.Host, fmt.Sprint("/proc/", pid, "/root", mount.Path))
		})
	}
	for !slices.ContainsFunc(w.box.record.Group.Processes(), hasAll) {
		select {
		case <-w.box.Exited():
			return cmp.Or(w.box.startFailure(), errors.New("runsc has exited"))
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// movePipes moves the pipes into a run's folder. That also proves that the folder is on the same file system, as
// handOver needs.
func (w *Warm) movePipes(folder string) (err error) {
	for i, path := range w.Pipes {
		w.Pipes[i] = filepath.Join(folder, "spare."+filepath.Base(path))
		err = cmp.Or(err, os.Rename(path, w.Pipes[i]))
	}
	return err
}

// handOver gives the warm sandbox's process, network and control group to s, which has been planned, and lets the
// restore go on.
func (w *Warm) handOver(s *Sandbox, spec Spec) error {
	from := w.box
	// From here on, whoever cleans up the folder of s ends it.
	if err := os.Rename(filepath.Join(from.folder, recordFile), filepath.Join(s.folder, recordFile)); err != nil {
		return err
	}
	s.record, s.network, s.oom, s.runsc = from.record, from.network, from.oom, from.runsc
	from.record, from.network, from.oom, from.runsc = record{}, nil, nil, nil
	err := errors.Join(
		s.runsc.MoveRecord(spec.Record),
		os.Rename(filepath.Join(from.folder, runscLog), filepath.Join(s.folder, runscLog)),
		s.writeBundle(),
		os.Symlink(spec.Memory, s.record.memoryLink()))
	for i, mount := range spec.Mounts {
		if err == nil && spec.owns(mount) {
			err = replaceDir(placeholder(from.folder, i), mount.Host)
		}
	}
	if err == nil {
		err = s.connect(spec)
	}
	if err == nil {
		_, err = w.release.WriteString("\n")
	}
	return err
}

// replaceDir gives an empty directory the entries, mode and name of another. A mount of the empty one follows it
// there. Until all entries are moved nothing has that name, so no program can start over a part of them.
func replaceDir(empty, dir string) error {
	partial := dir + ".partial"
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err := os.Rename(dir, partial); err != nil {
		return err
	}
	entries, err := os.ReadDir(partial)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = os.Rename(filepath.Join(partial, entries[i].Name()), filepath.Join(empty, entries[i].Name()))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(empty, info.Mode()), os.Remove(partial)); err != nil {
		return err
	}
	return os.Rename(empty, dir)
}

// discard ends whatever has not been handed over.
func (w *Warm) discard() error {
	// The pipe is closed last, or a hook that starts late could open another file that has got its descriptor number.
	defer func() { _, _ = w.wait.Close(), w.release.Close() }() // either may be nil
	if err := w.box.destroy(); err != nil {
		return err // its record stays for the next worker
	}
	return os.RemoveAll(w.box.folder)
}
