//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// stagedRoot is where stage puts the root.
func stagedRoot(scratch string) string { return filepath.Join(scratch, "root") }

// stage gives the calling thread a new mount namespace and builds the sandbox's root in it. The namespace ends with
// its last process. gVisor makes its mount points in that root, and so not in one that others share.
func (l layout) stage(scratch string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o022) // the unshare has given this thread a umask of its own
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""), os.Mkdir(scratch, 0o700)); err != nil {
		return err
	}
	if err := unix.Mount("roost", scratch, "tmpfs", 0, "mode=0700"); err != nil {
		return os.NewSyscallError("mount tmpfs", err)
	}
	root := stagedRoot(scratch)
	err := os.Mkdir(root, 0o755)
	for i, mount := range l.mounts {
		if !mount.Writable {
			err = cmp.Or(err, bindReadOnly(mount.Host, l.source(scratch, i)))
		}
	}
	if l.root != "" {
		err = cmp.Or(err, overlay(l.root, scratch))
	} else {
		err = cmp.Or(err, os.Mkdir(root+"/root", 0o700), os.MkdirAll(root+"/var/tmp", 0o755))
	}
	for name, target := range l.links {
		err = cmp.Or(err, os.Symlink(target, root+name))
	}
	for name, text := range l.generatedFiles() {
		err = cmp.Or(err, replace(root, name, text))
	}
	return err
}

// source is where gVisor finds a mount. A read-only one is bound in scratch first. Given the worker's own path, gVisor
// would create the mount points of nested mounts in that directory before it made it read-only.
func (l layout) source(scratch string, i int) string {
	if l.mounts[i].Writable {
		return l.mounts[i].Host
	}
	return filepath.Join(scratch, strconv.Itoa(i))
}

func bindReadOnly(source, target string) error {
	info, err := os.Stat(source)
	if err == nil && info.IsDir() {
		err = os.Mkdir(target, 0o755)
	} else if err == nil {
		err = os.WriteFile(target, nil, 0o644)
	}
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND, "")
	}
	if err == nil {
		err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", source, err)
	}
	return nil
}

// overlay mounts a writable layer over lower at the staged root.
func overlay(lower, scratch string) error {
	// The lower layer is named through a link, since mount options cannot hold every character of a path.
	link, upper, work := filepath.Join(scratch, "lower"), filepath.Join(scratch, "upper"), filepath.Join(scratch, "work")
	if err := errors.Join(os.Symlink(lower, link), os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", link, upper, work)
	return os.NewSyscallError("mount overlay", unix.Mount("roost", stagedRoot(scratch), "overlay", 0, options))
}

// replace writes a file under root, and follows no link out of the root.
func replace(root, name, text string) error {
	dir, err := securejoin.SecureJoin(root, filepath.Dir(name))
	if err != nil {
		return err
	}
	name = filepath.Join(dir, filepath.Base(name))
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.RemoveAll(name)); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(text), 0o644)
}
