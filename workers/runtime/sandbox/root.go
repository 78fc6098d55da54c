//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/network"
)

// systemPaths are all that a sandbox without a root of its own sees of the worker. Of /etc
// they are only what programs need to be found and to verify certificates.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates",
}

const hostname = "sandbox"

// view is the files that a sandbox sees.
type view struct {
	// root is empty if the mounts are the worker's system directories.
	root          string
	rootMayChange bool
	mounts        []Mount
	// links are the system paths that are only links, with their targets.
	links map[string]string
}

func (r *Runtime) viewOf(spec Spec) (v view, err error) {
	v = view{root: spec.Root, rootMayChange: spec.Root != "" && !spec.RootIsImage, mounts: slices.Clone(spec.Mounts), links: map[string]string{}}
	for _, name := range systemPaths {
		if _, missing := os.Stat(name); missing != nil || spec.Root != "" || spec.RootIsImage {
			continue
		}
		if target, notLink := os.Readlink(name); notLink == nil && filepath.Dir(name) == "/" {
			v.links[name] = target
		} else {
			v.mounts, err = slices.Insert(v.mounts, 0, Mount{Host: name, Path: name}), cmp.Or(err, r.CheckMountable(name))
		}
	}
	// A mount hides those that were made under it before.
	slices.SortStableFunc(v.mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	return v, err
}

// CheckMountable refuses a path of the worker that is missing, or that holds or lies in the worker's own files.
func (r *Runtime) CheckMountable(name string) error {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		return fmt.Errorf("%s does not exist on the worker", name)
	}
	for _, private := range r.settings.Private {
		private, _ = filepath.Abs(private) // then it does not exist
		if dir, err := filepath.EvalSymlinks(private); err == nil && (sandboxes.Within(dir, resolved) || sandboxes.Within(resolved, dir)) {
			return fmt.Errorf("no sandbox may see %s, which overlaps the worker's own %s", name, private)
		}
	}
	return nil
}

// stagedRoot is where stage puts the root.
func stagedRoot(scratch string) string { return filepath.Join(scratch, "root") }

// stage gives the calling thread a mount namespace with the sandbox's root in it, which goes
// with its last process. gVisor makes its mount points there, and so not in a root that others share.
func (v view) stage(scratch string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o022) // the thread has its own by now
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""), os.Mkdir(scratch, 0o700)); err != nil {
		return err
	}
	if err := unix.Mount("roost", scratch, "tmpfs", 0, "mode=0700"); err != nil {
		return os.NewSyscallError("mount tmpfs", err)
	}
	root := stagedRoot(scratch)
	err := os.Mkdir(root, 0o755)
	for i, mount := range v.mounts {
		if !mount.Writable {
			err = cmp.Or(err, bindReadOnly(mount.Host, v.source(scratch, i)))
		}
	}
	if v.root != "" {
		err = cmp.Or(err, overlay(v.root, scratch))
	} else {
		err = cmp.Or(err, os.Mkdir(root+"/root", 0o700), os.MkdirAll(root+"/var/tmp", 0o755))
	}
	for name, target := range v.links {
		err = cmp.Or(err, os.Symlink(target, root+name))
	}
	for name, text := range v.ownFiles() {
		err = cmp.Or(err, replace(root, name, text))
	}
	return err
}

// source is where gVisor finds a mount. Given the worker's own path, it would make the mount
// point for a mount further down in there, before it made that read-only.
func (v view) source(scratch string, i int) string {
	if v.mounts[i].Writable {
		return v.mounts[i].Host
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

func overlay(lower, scratch string) error {
	// By a link, since the options have no room for every character of a path.
	link, upper, work := filepath.Join(scratch, "lower"), filepath.Join(scratch, "upper"), filepath.Join(scratch, "work")
	if err := errors.Join(os.Symlink(lower, link), os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	return os.NewSyscallError("mount overlay", unix.Mount("roost", stagedRoot(scratch), "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", link, upper, work)))
}

// ownFiles outrank those of the root.
func (v view) ownFiles() map[string]string {
	own, nameServer := network.Addresses()
	files := map[string]string{
		"/etc/hosts":       fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", own, hostname),
		"/etc/resolv.conf": fmt.Sprintf("nameserver %s\n", nameServer),
	}
	if v.root == "" {
		files["/etc/passwd"], files["/etc/group"] = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", "root:x:0:\nnogroup:x:65534:\n"
	}
	return files
}

// replace follows no link out of the root.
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
