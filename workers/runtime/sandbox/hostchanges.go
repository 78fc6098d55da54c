//go:build linux

package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxVersioned bounds the files that VersionOf looks at, since a start waits for it.
const maxVersioned = 5000

// VersionOf returns a value that changes whenever a file at or under one of the worker's paths does.
func VersionOf(paths []string) (string, error) {
	sum, count := sha256.New(), 0
	for _, path := range paths {
		root, err := filepath.EvalSymlinks(path)
		if err != nil {
			return "", err
		}
		err = filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
			count++
			if count > maxVersioned {
				return fmt.Errorf("its mounts hold over %d files", maxVersioned)
			}
			var stat syscall.Stat_t
			err = errors.Join(err, syscall.Lstat(name, &stat))
			_, _ = fmt.Fprintln(sum, name, stat.Dev, stat.Ino, stat.Size, stat.Ctim) // writing to a hash cannot fail
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return string(sum.Sum(nil)), nil
}

// WatchOpens starts to watch a directory. The function that it returns ends the watch, and reports whether anyone may
// have opened a file in the directory meanwhile.
func WatchOpens(dir string) (opened func() bool, _ error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_OPEN); err != nil {
		return nil, errors.Join(os.NewSyscallError("inotify_add_watch", err), unix.Close(fd))
	}
	return func() bool {
		defer func() { _ = unix.Close(fd) }() // it was only read
		const maskOffset = 4
		events := make([]byte, 4096)
		for {
			size, err := unix.Read(fd, events)
			if err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
			// An event of the directory itself has no name, and so no more than its header.
			for at := 0; at < size; at += unix.SizeofInotifyEvent {
				if binary.NativeEndian.Uint32(events[at+maskOffset:])&unix.IN_ISDIR == 0 {
					return true
				}
			}
		}
	}, nil
}
