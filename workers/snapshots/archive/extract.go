package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Extract fills an empty directory from an archive. Whatever names and links the
// archive holds, it writes nothing outside dir.
func Extract(ctx context.Context, from io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(extract(ctx, tar.NewReader(from), root), root.Close())
}

func extract(ctx context.Context, entries *tar.Reader, root *os.Root) error {
	var dirs []*tar.Header
	for ctx.Err() == nil {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// Last and deepest first, since a directory may be read-only and its time moves as it fills.
			for _, dir := range slices.Backward(dirs) {
				if err := setAttributes(root, dir); err != nil {
					return err
				}
			}
			return nil
		}
		if err == nil {
			err = create(ctx, root, header, entries)
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			dirs = append(dirs, header)
		}
	}
	return ctx.Err()
}

func create(ctx context.Context, root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		if header.Name == "." {
			return nil
		}
		return root.Mkdir(header.Name, 0o700)
	case tar.TypeLink:
		return root.Link(header.Linkname, header.Name)
	case tar.TypeSymlink:
		if err := root.Symlink(header.Linkname, header.Name); err != nil {
			return err
		}
		return errors.Join(setOwner(root, header), setTime(root, header))
	case tar.TypeReg:
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(copyWhile(ctx, sparseWriter{file}, content, header.Size), file.Truncate(header.Size), file.Close()); err != nil {
			return err
		}
		return setAttributes(root, header)
	default:
		return fmt.Errorf("%q has the unknown entry type %q", header.Name, header.Typeflag)
	}
}

// sparseWriter leaves holes for runs of zeros, so that a sparse file stays small.
type sparseWriter struct {
	file *os.File
}

var zeros [32 << 10]byte

func (w sparseWriter) Write(data []byte) (int, error) {
	if len(data) > len(zeros) || !bytes.Equal(data, zeros[:len(data)]) {
		return w.file.Write(data)
	}
	_, err := w.file.Seek(int64(len(data)), io.SeekCurrent)
	return len(data), err
}

func setAttributes(root *os.Root, header *tar.Header) error {
	// The owner first, since changing it clears the set-id bits.
	if err := setOwner(root, header); err != nil {
		return err
	}
	if err := setTime(root, header); err != nil {
		return err
	}
	return root.Chmod(header.Name, header.FileInfo().Mode())
}

// setTime does not use Chtimes, which follows a symbolic link and wraps around for a time outside the years 1678 to 2262.
func setTime(root *os.Root, header *tar.Header) error {
	modified, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return &fs.PathError{Op: "utimensat", Path: header.Name, Err: err}
	}
	dir, base := path.Split(strings.TrimRight(header.Name, "/"))
	parent, err := root.Open(dir + ".")
	if err != nil {
		return err
	}
	err = unix.UtimesNanoAt(int(parent.Fd()), base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		err = &fs.PathError{Op: "utimensat", Path: header.Name, Err: err}
	}
	return errors.Join(err, parent.Close())
}

func setOwner(root *os.Root, header *tar.Header) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return root.Lchown(header.Name, header.Uid, header.Gid)
}
