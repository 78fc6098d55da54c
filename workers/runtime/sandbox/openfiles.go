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

	"github.com/roost/roost/proto/sys/disk"
)

// chrootPrefix begins the paths that /proc shows for the sandbox's files, as gVisor's processes have them open.
const chrootPrefix = "/root"

// openFiles returns the links in /proc to all that the sandbox's processes have open.
func (s *Sandbox) openFiles() (links []string) {
	for _, pid := range s.record.Group.Processes() {
		dir := filepath.Join("/proc", strconv.Itoa(pid), "fd")
		entries, _ := os.ReadDir(dir) // it fails if the process has just ended
		for _, entry := range entries {
			links = append(links, filepath.Join(dir, entry.Name()))
		}
	}
	return links
}

// openHostFiles lists the worker's files that the sandbox has open and that someone may change. It reads them through
// the open descriptors, since their paths on the worker may lead to newer files already.
func (s *Sandbox) openHostFiles() (files []hostFile) {
	for _, link := range s.openFiles() {
		if name, inside := sandboxPath(link); inside && s.layout.hostPath(name) != "" {
			if file, err := s.runtime.fingerprint(name, link); err == nil {
				files = append(files, file)
			}
		}
	}
	slices.SortFunc(files, func(a, b hostFile) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(files)
}

// sandboxPath returns the sandbox's path of the file behind a link in /proc, and false if it is no file of the
// sandbox.
func sandboxPath(link string) (string, bool) {
	target, _ := os.Readlink(link) // it fails if the file has just been closed
	name, inside := strings.CutPrefix(strings.TrimSuffix(target, deletedSuffix), chrootPrefix+"/")
	return "/" + name, inside
}

type fileVersion struct {
	device, inode uint64
	changed       syscall.Timespec
}

// fingerprint describes the file that has a name in the sandbox and is at host. It computes the checksum of each
// version only once.
func (r *Runtime) fingerprint(name, host string) (_ hostFile, err error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(host, &stat); err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return hostFile{}, cmp.Or(err, os.ErrInvalid)
	}
	version := fileVersion{stat.Dev, stat.Ino, stat.Ctim}
	known, _ := r.checksums.Load(version)
	sum, ok := known.(uint32)
	if !ok {
		if sum, err = disk.Checksum(host); err != nil {
			return hostFile{}, err
		}
		r.checksums.Store(version, sum)
	}
	return hostFile{name, stat.Size, sum}, nil
}
