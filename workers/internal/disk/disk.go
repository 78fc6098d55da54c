// Package disk holds the file operations that must be durable or must not fail
// on what programs leave behind.
package disk

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// Patiently repeats an operation for a while if it fails only for want of file descriptors.
func Patiently(operation func() error) error {
	const patience, pause = 30 * time.Second, 20 * time.Millisecond
	for began := time.Now(); ; time.Sleep(pause) {
		if err := operation(); !OutOfFiles(err) || time.Since(began) > patience {
			return err
		}
	}
}

// OutOfFiles reports whether err says that there are too many open files.
func OutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// SyncTree makes the files and directories under root durable. It passes over
// those that it cannot open, since a running program may remove or replace them.
func SyncTree(ctx context.Context, root string) error {
	const atOnce = 16 // a journal commits concurrent syncs together
	var syncs errgroup.Group
	syncs.SetLimit(atOnce)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, unreadable error) error {
		if unreadable == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			syncs.Go(func() error {
				if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0); err == nil {
					return errors.Join(file.Sync(), file.Close())
				}
				return nil
			})
		}
		return ctx.Err()
	})
	return errors.Join(err, syncs.Wait())
}

// WriteSynced makes a new file with what write gives it, and syncs it.
func WriteSynced(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// WriteWhole is for a file that the next worker goes by: a kill leaves the old file or the new, never an empty one. It does not sync.
func WriteWhole(path string, content []byte) error {
	draft := path + ".partial"
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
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
