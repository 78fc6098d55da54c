//go:build linux

package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/sys/disk"
)

// shownRoot is where gVisor's processes have the sandbox's files.
const shownRoot = "/root"

// openFiles returns the links in /proc to all that the sandbox's processes have open.
func (s *Sandbox) openFiles() (links []string) {
	for _, pid := range s.record.Group.Processes() {
		dir := filepath.Join("/proc", strconv.Itoa(pid), "fd")
		entries, _ := os.ReadDir(dir) // it has just ended
		for _, entry := range entries {
			links = append(links, filepath.Join(dir, entry.Name()))
		}
	}
	return links
}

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
	name, shown := strings.CutPrefix(strings.TrimSuffix(target, deletedSuffix), shownRoot+"/")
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
