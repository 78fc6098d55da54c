package safetar

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// ErrShrunk says that a file ended before the size that it had when it was opened.
var ErrShrunk = errors.New("a file has shrunk while it was copied")

// WalkPolicy is how a tree is walked.
type WalkPolicy struct {
	// Skip, if set, leaves out a path and all that is under it.
	Skip func(name string, isDir bool) bool
	// Live says that programs may change the tree meanwhile. What they remove is left out without an error.
	Live bool
	// Unlock gives the owner permission to read a file or a directory that lacks it, and restores the mode afterwards.
	Unlock bool
	// MaxNames, if positive, bounds the paths below the root, and so the memory that a listing takes.
	MaxNames int
}

// Entry is one path of a tree. It is valid only during its visit.
type Entry struct {
	// Name is relative to the root, which is ".".
	Name string
	// Info describes a symbolic link itself, not its target.
	Info fs.FileInfo

	target string
	parent *os.Root
	unlock bool
}

// Special reports whether the entry is a socket, a pipe or a device. Those hold no data, and have no header.
func (e Entry) Special() bool { return e.Info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 }

// Header has the entry's name, type, permissions and time, and its size or target.
func (e Entry) Header() *tar.Header {
	header := &tar.Header{Name: e.Name, Mode: int64(e.Info.Mode().Perm()), ModTime: e.Info.ModTime()}
	switch {
	case e.Info.IsDir():
		header.Typeflag = tar.TypeDir
	case e.Info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, e.Info.Size()
	default:
		header.Typeflag, header.Linkname = tar.TypeSymlink, e.target
	}
	return header
}

// Read opens a regular file for the length of a call. In a live tree its size may differ from that in Info.
// If it is no longer a regular file, the error is fs.ErrNotExist.
func (e Entry) Read(read func(file *os.File, size int64) error) error {
	return e.unlocked(0o400, func() error {
		file, info, err := Open(e.parent, path.Base(e.Name))
		if err != nil {
			return withPath(e.Name, err)
		}
		defer func() { _ = file.Close() }() // it was only read
		if !info.Mode().IsRegular() {
			return &fs.PathError{Op: "open", Path: e.Name, Err: fs.ErrNotExist}
		}
		return read(file, info.Size())
	})
}

// WriteFile adds a regular file to a tar stream. It fails with ErrShrunk if the content is shorter than the header says.
func WriteFile(to *tar.Writer, header *tar.Header, content io.Reader) error {
	if err := to.WriteHeader(header); err != nil {
		return err
	}
	return CopyExactly(to, content, header.Size)
}

// CopyExactly copies size bytes, or fails with ErrShrunk.
func CopyExactly(to io.Writer, from io.Reader, size int64) error {
	_, err := io.CopyN(to, from, size)
	if errors.Is(err, io.EOF) {
		return ErrShrunk
	}
	return err
}

// unlocked runs use while the entry's owner has the needed permissions, if the policy allows it to grant them.
func (e Entry) unlocked(needed fs.FileMode, use func() error) error {
	mode, base := e.Info.Mode(), path.Base(e.Name)
	if !e.unlock || mode&needed == needed {
		return use()
	}
	if err := e.parent.Chmod(base, mode|needed); err != nil {
		return withPath(e.Name, err)
	}
	err := use()
	return errors.Join(err, withPath(e.Name, e.parent.Chmod(base, mode)))
}

// Walk visits the root and all that is under it: each directory before its entries, and those in the order of their
// names. It follows no symbolic link. An error of visit ends the walk and is returned as it is.
// An error of the file system is an *fs.PathError whose path is relative to the root.
func Walk(ctx context.Context, root *os.Root, policy WalkPolicy, visit func(Entry) error) error {
	w := &walker{WalkPolicy: policy, visit: visit}
	return w.walk(ctx, root, ".")
}

type walker struct {
	WalkPolicy
	visit func(Entry) error
	names int
}

// walk reaches a path from its open parent, so each step takes one system call however deep the path is.
func (w *walker) walk(ctx context.Context, parent *os.Root, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := parent.Lstat(path.Base(name))
	if w.Skip != nil && name != "." && w.Skip(name, err == nil && info.IsDir()) {
		return nil
	}
	entry := Entry{Name: name, Info: info, parent: parent, unlock: w.Unlock}
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		entry.target, err = parent.Readlink(path.Base(name))
	}
	if err != nil {
		return withPath(name, err)
	}
	if err := w.visit(entry); err != nil || !info.IsDir() {
		return err
	}
	return entry.unlocked(0o500, func() error { return w.walkChildren(ctx, parent, name) })
}

func (w *walker) walkChildren(ctx context.Context, parent *os.Root, name string) error {
	dir, err := OpenDir(parent, path.Base(name))
	if err != nil {
		return withPath(name, err)
	}
	defer func() { _ = dir.Close() }() // it was only read
	limit := 0
	if w.MaxNames > 0 {
		limit = w.MaxNames + 1 // enough to exceed the bound, so no listing is cut short unnoticed
	}
	children, err := Children(dir, ".", limit)
	if err != nil {
		return withPath(name, err)
	}
	for _, child := range children {
		w.names++
		if w.MaxNames > 0 && w.names > w.MaxNames {
			return ErrTooManyNames
		}
		err := w.walk(ctx, dir, path.Join(name, child))
		if removed := w.Live && errors.Is(err, fs.ErrNotExist); err != nil && !removed {
			return err
		}
	}
	return nil
}

// withPath replaces the path in an error, which is relative to the entry's parent, by one that is relative to the root.
func withPath(name string, err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: onPath.Op, Path: name, Err: onPath.Err}
	}
	return err
}
