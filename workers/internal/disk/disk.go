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

	"golang.org/x/sync/errgroup"
)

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
