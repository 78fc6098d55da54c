package blob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/roost/roost/proto/sys/disk"
)

// Dir is a store in a directory, which several machines may have mounted.
type Dir string

func (d Dir) String() string { return string(d) }

func (d Dir) path(key string) string { return filepath.Join(string(d), filepath.FromSlash(key)) }

// Put implements Store.
func (d Dir) Put(ctx context.Context, key string, write func(io.Writer) error) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	// A disk that is no longer mounted must not look like an empty one.
	if prefix, _, nested := strings.Cut(key, "/"); nested && !Reserved(prefix) {
		if _, err := os.Stat(d.path(prefix)); err != nil {
			return err
		}
	}
	folder := d.path(path.Dir(key))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	err := disk.WriteAtomic(d.path(key), func(to io.Writer) error {
		if err := write(to); err != nil {
			return err
		}
		return ctx.Err()
	})
	if err != nil || path.Dir(key) == "." {
		return err
	}
	return d.syncUp(path.Dir(path.Dir(key)))
}

// syncUp syncs a folder and each one above it, since whoever made one of them may not have synced it yet.
func (d Dir) syncUp(folder string) error {
	for ; folder != "."; folder = path.Dir(folder) {
		if err := disk.SyncDir(d.path(folder)); err != nil {
			return err
		}
	}
	return disk.SyncDir(string(d))
}

type file struct {
	*os.File
	size int64
}

func (f file) Size() int64 { return f.size }

// Open implements Store.
func (d Dir) Open(_ context.Context, key string) (Object, error) {
	if err := CheckKey(key); err != nil {
		return nil, err
	}
	opened, err := os.Open(d.path(key))
	if err != nil {
		return nil, err
	}
	info, err := opened.Stat()
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return file{opened, info.Size()}, nil
}

// ReadAt implements Store.
func (d Dir) ReadAt(_ context.Context, key string, into []byte, offset int64) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	opened, err := os.Open(d.path(key))
	if err != nil {
		return err
	}
	if _, err = opened.ReadAt(into, offset); errors.Is(err, io.EOF) {
		err = ErrTooShort
	}
	return errors.Join(err, opened.Close())
}

// Walk implements Store.
func (d Dir) Walk(ctx context.Context, folder string, visit func(Info) error) error {
	return d.walk(ctx, folder, func(info Info) error {
		if CheckKey(info.Key) != nil {
			return nil //nolint:nilerr // a temporary file, or a file system's own
		}
		return visit(info)
	})
}

// walk passes over what is removed while it runs.
func (d Dir) walk(ctx context.Context, folder string, visit func(Info) error) error {
	entries, err := d.entries(ctx, folder)
	for i := 0; i < len(entries) && err == nil; i++ {
		key := path.Join(folder, entries[i].Name())
		switch info, infoErr := entries[i].Info(); {
		case errors.Is(infoErr, fs.ErrNotExist):
		case infoErr != nil:
			err = infoErr
		case info.Mode().IsRegular():
			err = visit(Info{Key: key, Size: info.Size(), Time: info.ModTime()})
		case isFolder(entries[i]):
			err = d.walk(ctx, key, visit)
		}
	}
	return err
}

func isFolder(entry fs.DirEntry) bool {
	return entry.IsDir() && CheckKey(entry.Name()) == nil && entry.Name() != "lost+found"
}

func (d Dir) entries(ctx context.Context, folder string) ([]fs.DirEntry, error) {
	if err := CheckKey(folder); err != nil && folder != "" {
		return nil, err
	}
	entries, err := os.ReadDir(d.path(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return entries, ctx.Err()
}

// Folders implements Store.
func (d Dir) Folders(ctx context.Context, folder string) (names []string, _ error) {
	entries, err := d.entries(ctx, folder)
	for _, entry := range entries {
		if isFolder(entry) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// MakeFolder implements Store.
func (d Dir) MakeFolder(_ context.Context, folder string) error {
	if err := CheckKey(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(d.path(folder), 0o700); err != nil {
		return err
	}
	return errors.Join(d.syncUp(folder), disk.SyncDir(filepath.Dir(string(d))))
}

// Remove implements Store.
func (d Dir) Remove(_ context.Context, key string) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	err := os.Remove(d.path(key))
	if err == nil {
		err = disk.SyncDir(d.path(path.Dir(key)))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RemoveFolder implements Store.
func (d Dir) RemoveFolder(_ context.Context, folder string) error {
	if err := CheckKey(folder); err != nil {
		return err
	}
	return os.RemoveAll(d.path(folder))
}

// RemoveIncomplete implements Store. A Put whose temporary file is removed fails.
func (d Dir) RemoveIncomplete(ctx context.Context, before time.Time) error {
	return d.walk(ctx, "", func(info Info) error {
		if strings.HasPrefix(path.Base(info.Key), disk.TempPrefix) && info.Time.Before(before) {
			return os.RemoveAll(d.path(info.Key))
		}
		return nil
	})
}
