//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roost/roost/proto/sandboxes"
	"github.com/roost/roost/workers/internal/network"
)

// systemPaths are all that a sandbox without a root of its own sees of the worker. Of /etc
// they are only what programs need to be found and to verify certificates.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates",
}

const hostname = "sandbox"

// nameFiles tell programs how to resolve names.
func nameFiles() map[string]string {
	own, nameServer := network.Addresses()
	return map[string]string{
		"/etc/hosts":       fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", own, hostname),
		"/etc/resolv.conf": fmt.Sprintf("nameserver %s\n", nameServer),
	}
}

// makeSystemRoot leaves what is there, since sandboxes of an earlier worker may be using it.
func makeSystemRoot(root string) (string, error) {
	var err error
	for _, dir := range []string{"/etc", "/root", "/tmp", "/var/tmp"} {
		err = errors.Join(err, os.MkdirAll(root+dir, 0o755))
	}
	files := nameFiles()
	files["/etc/passwd"], files["/etc/group"] = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", "root:x:0:\nnogroup:x:65534:\n"
	for name, text := range files {
		if old, _ := os.ReadFile(root + name); string(old) != text {
			err = errors.Join(err, os.WriteFile(root+name, []byte(text), 0o644))
		}
	}
	for _, name := range systemPaths {
		if target, notLink := os.Readlink(name); notLink == nil && filepath.Dir(name) == "/" {
			if failed := os.Symlink(target, root+name); !errors.Is(failed, os.ErrExist) {
				err = errors.Join(err, failed)
			}
		}
	}
	if err != nil {
		return "", err
	}
	return root, nil
}

func systemMounts() (mounts []Mount) {
	for _, name := range systemPaths {
		_, notLink := os.Readlink(name)
		if _, err := os.Stat(name); err == nil && (notLink != nil || filepath.Dir(name) != "/") {
			mounts = append(mounts, Mount{Host: name, Path: name})
		}
	}
	return mounts
}

// nameMounts put the name files over those of a root that is not ours.
func nameMounts(folder string) (mounts []Mount, err error) {
	files := nameFiles()
	for _, name := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		mount := Mount{Host: filepath.Join(folder, filepath.Base(name)), Path: name, Own: true}
		mounts, err = append(mounts, mount), errors.Join(err, writeReadable(mount.Host, files[name]))
	}
	return mounts, err
}

// writeReadable makes a file for any user of a sandbox, whatever the worker's umask.
func writeReadable(name, text string) error {
	return errors.Join(os.WriteFile(name, []byte(text), 0o644), os.Chmod(name, 0o644))
}

// CheckShown refuses a path of the worker that is missing, or that holds or lies in the worker's own files.
func (r *Runtime) CheckShown(name string) error {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		return fmt.Errorf("%s does not exist on the worker", name)
	}
	for _, private := range r.settings.Private {
		if dir, err := filepath.EvalSymlinks(private); err == nil && (sandboxes.Within(dir, resolved) || sandboxes.Within(resolved, dir)) {
			return fmt.Errorf("no sandbox may see %s, which overlaps the worker's own %s", name, private)
		}
	}
	return nil
}

// lookUpUser reads "USER[:GROUP]", by the root's own /etc/passwd and /etc/group.
func lookUpUser(root, text string) (user specs.User, home string, err error) {
	name, group, hasGroup := strings.Cut(text, ":")
	if name == "" {
		return user, "/root", nil
	}
	const idColumn, groupColumn, homeColumn = 2, 3, 5
	id, primary, home := name, "0", "/"
	if row := rowOf(root, "/etc/passwd", name); len(row) > homeColumn {
		id, primary, home = row[idColumn], row[groupColumn], row[homeColumn]
	}
	if row := rowOf(root, "/etc/group", group); hasGroup && row != nil {
		primary = row[idColumn]
	} else if hasGroup {
		primary = group
	}
	uid, noUser := strconv.ParseUint(id, 10, 32)
	gid, noGroup := strconv.ParseUint(primary, 10, 32)
	if noUser != nil || noGroup != nil {
		return user, "", fmt.Errorf("the image has no user %q, though it is to run as that", text)
	}
	return specs.User{UID: uint32(uid), GID: uint32(gid)}, home, nil
}

// rowOf finds a name or a number in /etc/passwd or /etc/group.
func rowOf(root, file, key string) []string {
	name, err := securejoin.SecureJoin(root, file)
	if info, missing := os.Stat(name); err != nil || missing != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil
	}
	text, _ := os.ReadFile(name) // then it has no rows
	for line := range strings.Lines(string(text)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) > 2 && (row[0] == key || row[2] == key) {
			return row
		}
	}
	return nil
}
