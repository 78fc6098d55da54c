// Package disk holds the file operations that must be durable or must not fail
// on what programs leave behind.
package disk

import (
	"context"
	"errors"
	"io/fs"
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
