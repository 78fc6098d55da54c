// Package archive turns a directory into a tar stream and back. It keeps
// contents, modes, times, symbolic and hard links and, for root, owners. Sockets,
// pipes and devices hold no data and are left out.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// Write archives a directory that nothing is writing to.
func Write(ctx context.Context, to io.Writer, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	w := writer{root: root, tar: tar.NewWriter(to), linked: map[uint64]string{}}
	if err = w.add(ctx, "."); err == nil {
		err = w.tar.Close()
	}
	return errors.Join(err, root.Close())
}

type writer struct {
	root *os.Root
	tar  *tar.Writer
	// linked has the first name of each inode that has several.
	linked map[uint64]string
}

func (w writer) add(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := w.root.Lstat(name)
	if err != nil {
		return err
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	header := &tar.Header{
		Format: tar.FormatPAX, Name: name, ModTime: info.ModTime(),
		Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid),
	}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return w.readable(name, info, 0o500, func(dir *os.File) error { return w.addDir(ctx, header, dir) })
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = w.root.Readlink(name); err != nil {
			return err
		}
		return w.tar.WriteHeader(header)
	case !info.Mode().IsRegular():
		return nil
	case w.linked[stat.Ino] != "":
		header.Typeflag, header.Linkname = tar.TypeLink, w.linked[stat.Ino]
		return w.tar.WriteHeader(header)
	}
	if stat.Nlink > 1 {
		w.linked[stat.Ino] = name
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	return w.readable(name, info, 0o400, func(file *os.File) error {
		if err := w.tar.WriteHeader(header); err != nil {
			return err
		}
		return copyWhile(ctx, w.tar, file, header.Size)
	})
}

func (w writer) addDir(ctx context.Context, header *tar.Header, dir *os.File) error {
	children, err := dir.Readdirnames(0)
	if err == nil {
		err = w.tar.WriteHeader(header)
	}
	slices.Sort(children)
	for i := 0; i < len(children) && err == nil; i++ {
		err = w.add(ctx, path.Join(header.Name, children[i]))
	}
	return err
}

// readable opens a file for read, lending its owner the permission if the program took it away.
func (w writer) readable(name string, info fs.FileInfo, needed fs.FileMode, read func(*os.File) error) (err error) {
	if info.Mode()&needed != needed {
		if err := w.root.Chmod(name, info.Mode()|needed); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, w.root.Chmod(name, info.Mode())) }()
	}
	file, err := w.root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(read(file), file.Close())
}

// copyWhile copies in steps, so that a large file does not outlast a deadline.
func copyWhile(ctx context.Context, to io.Writer, from io.Reader, size int64) error {
	const step = 4 << 20
	for ; size > 0; size -= step {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := io.CopyN(to, from, min(size, step)); err != nil {
			return err
		}
	}
	return nil
}
