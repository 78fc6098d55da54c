package disk

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// SameTree reports whether two directories hold the same names, modes, link targets and contents.
// It passes over times, and over sockets and pipes, which have no content.
func SameTree(ctx context.Context, a, b string) (bool, error) {
	first, unread := list(ctx, a)
	second, err := list(ctx, b)
	if err = errors.Join(unread, err); err != nil || !slices.Equal(first, second) {
		return false, err
	}
	for _, entry := range first {
		if !entry.mode.IsRegular() {
			continue
		}
		one, unread := digest(filepath.Join(a, entry.path))
		other, err := digest(filepath.Join(b, entry.path))
		if err = errors.Join(unread, err, ctx.Err()); err != nil || !bytes.Equal(one, other) {
			return false, err
		}
	}
	return true, nil
}

type treeEntry struct {
	path, target string
	mode         fs.FileMode
	size         int64
}

// list returns what is under root, in lexical order.
func list(ctx context.Context, root string) (entries []treeEntry, _ error) {
	err := filepath.WalkDir(root, func(path string, found fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		entry := treeEntry{path: path[len(root):], mode: info.Mode()}
		switch info.Mode().Type() {
		case 0:
			entry.size = info.Size()
		case fs.ModeSymlink:
			entry.target, err = os.Readlink(path)
		case fs.ModeDir:
		default:
			return nil
		}
		entries = append(entries, entry)
		return errors.Join(err, ctx.Err())
	})
	return entries, err
}

func digest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return sum.Sum(nil), errors.Join(err, file.Close())
}
