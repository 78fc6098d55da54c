// Package disk holds the file operations that must be durable or must not fail
// on what programs leave behind.
package disk

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// RetryOutOfFiles repeats an operation for up to 30 s while it fails only for want of file descriptors.
func RetryOutOfFiles(operation func() error) error {
	const timeout, interval = 30 * time.Second, 20 * time.Millisecond
	for began := time.Now(); ; time.Sleep(interval) {
		if err := operation(); !OutOfFiles(err) || time.Since(began) > timeout {
			return err
		}
	}
}

// OutOfFiles reports whether err says that there are too many open files.
func OutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// RemoveAll also removes read-only directories, such as a Go module cache.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // the removal below reports what is left
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Usage is about what the files under root take of their disk. A tree that is too deep to be
// walked could hide any amount, and counts so.
func Usage(root string) (bytes int64) {
	const blockBytes, leastBytes = 512, 1024 // the latter so that empty files count
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, unreadable error) error {
		var info fs.FileInfo
		if unreadable == nil {
			info, unreadable = entry.Info()
		}
		if errors.Is(unreadable, syscall.ENAMETOOLONG) {
			bytes = math.MaxInt64
			return fs.SkipAll
		}
		if unreadable != nil {
			return nil //nolint:nilerr // a running program may have removed it
		}
		stat, _ := info.Sys().(*syscall.Stat_t)
		if bytes += leastBytes; !linked[stat.Ino] {
			bytes += stat.Blocks * blockBytes
		}
		if stat.Nlink > 1 && !entry.IsDir() {
			linked[stat.Ino] = true
		}
		return nil
	})
	return bytes
}
