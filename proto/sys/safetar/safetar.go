// Package safetar is the one walker of directory trees and the one extractor of tar streams. Snapshots,
// bundles, copies and image layers all use it, and differ only in the policies that they give it.
//
// Both work through an [os.Root]. So whatever names and links a stream or a tree holds, and whatever a
// running program changes meanwhile, nothing outside the root is read or written.
package safetar

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// ErrTooManyNames says that a tree or a stream is over its policy's MaxNames.
var ErrTooManyNames = errors.New("too many names")

// Escapes reports whether a path is absolute or has a ".." in it.
func Escapes(name string) bool {
	return path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..")
}

// LinkStaysInside reports whether a symbolic link at a clean path cannot lead out of its tree, provided that the same
// holds for all other links. The target may have ".." only at its start, where the directories are real ones.
// After an element that may be another link, ".." could lead anywhere.
func LinkStaysInside(name, target string) bool {
	if target == "" || path.IsAbs(target) {
		return false
	}
	depth, descended := strings.Count(name, "/"), false
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			depth--
			if descended || depth < 0 {
				return false
			}
		default:
			descended = true
		}
	}
	return true
}

// readFlags do not wait for the other end of a pipe that a program has put in place of a file.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

// Open opens a file or a directory for reading, and never blocks on a pipe. The caller must close the file.
func Open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// Children returns the names in a directory, sorted. If limit is positive, it reads no more than that many.
func Children(root *os.Root, dir string, limit int) ([]string, error) {
	file, _, err := Open(root, dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	names, err := file.Readdirnames(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.Sort(names)
	return names, nil
}

// ContextReader returns a reader that fails once ctx has ended, so that a long copy does not outlast a deadline.
func ContextReader(ctx context.Context, from io.Reader) io.Reader {
	return contextReader{ctx, from}
}

type contextReader struct {
	ctx  context.Context
	from io.Reader
}

func (r contextReader) Read(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(buffer)
}
