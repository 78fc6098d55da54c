//go:build linux

package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// layout is the file system that a sandbox sees.
type layout struct {
	// root is empty if the mounts are the worker's system directories.
	root string
	// rootMayChange is set for a root that is a directory of the worker, and not an image.
	rootMayChange bool
	mounts        []Mount
	// links are the system paths that are symbolic links, with their targets.
	links map[string]string
}

// layoutOf adds the worker's system directories to the mounts of a spec that has no root.
func (r *Runtime) layoutOf(spec Spec) (l layout, err error) {
	l = layout{
		root: spec.Root, rootMayChange: spec.Root != "" && !spec.RootIsImage,
		mounts: slices.Clone(spec.Mounts), links: map[string]string{},
	}
	for _, name := range systemPaths {
		if _, missing := os.Stat(name); missing != nil || spec.Root != "" || spec.RootIsImage {
			continue
		}
		if target, linkErr := os.Readlink(name); linkErr == nil && filepath.Dir(name) == "/" {
			l.links[name] = target
		} else {
			l.mounts = slices.Insert(l.mounts, 0, Mount{Host: name, Path: name})
			err = cmp.Or(err, r.CheckMountable(name))
		}
	}
	// Outer mounts go first, since a mount hides those that were made under it before.
	slices.SortStableFunc(l.mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	return l, err
}

// CheckMountable refuses a path of the worker that is missing, or that holds or lies in the worker's own files.
func (r *Runtime) CheckMountable(name string) error {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		return fmt.Errorf("%s does not exist on the worker", name)
	}
	for _, private := range r.settings.Private {
		private, _ = filepath.Abs(private) // on failure the path is empty, and is passed over
		if dir, err := filepath.EvalSymlinks(private); err == nil && (sandboxes.Within(dir, resolved) || sandboxes.Within(resolved, dir)) {
			return fmt.Errorf("no sandbox may see %s, which overlaps the worker's own %s", name, private)
		}
	}
	return nil
}

// generatedFiles are the contents of the files that Roost writes over those of the root.
func (l layout) generatedFiles() map[string]string {
	own, nameServer := network.Addresses()
	files := map[string]string{
		"/etc/hosts":       fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", own, hostname),
		"/etc/resolv.conf": fmt.Sprintf("nameserver %s\n", nameServer),
	}
	if l.root == "" {
		files["/etc/passwd"] = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
		files["/etc/group"] = "root:x:0:\nnogroup:x:65534:\n"
	}
	return files
}

// hostPath returns the worker's path of a file in the sandbox, if a checkpoint depends on that file. It is empty for a
// file that Roost provides, or that belongs to an image.
func (l layout) hostPath(name string) string {
	for _, mount := range slices.Backward(l.mounts) {
		switch {
		case !sandboxes.Within(name, mount.Path):
		case mount.Own:
			return ""
		default:
			return mount.Host + name[len(mount.Path):]
		}
	}
	if !l.rootMayChange || l.generatedFiles()[name] != "" {
		return ""
	}
	return l.root + name
}

// writable reports whether a path of the sandbox is in a writable mount.
func (l layout) writable(name string) bool {
	for _, mount := range slices.Backward(l.mounts) {
		if sandboxes.Within(name, mount.Path) {
			return mount.Writable
		}
	}
	return false
}
