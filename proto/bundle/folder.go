package bundle

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/roost/roost/proto/sys/safetar"
)

// Folder is what a bundle takes of a directory. The same files give the same archive, whatever
// their times, owners and location.
type Folder struct {
	// Files and Bytes count its regular files.
	Files int
	Bytes int64

	dir     string
	entries []*tar.Header
}

// Scan lists a directory, less what its ignore file names. It reads no other file, so a folder
// over the limits is refused at once.
func Scan(dir string) (*Folder, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	ignored, err := readIgnoreFile(filepath.Join(dir, IgnoreFile))
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir}
	if err := f.scan(ignored); err != nil {
		return nil, fmt.Errorf("%s: %w; %s can leave files out", dir, err, IgnoreFile)
	}
	if f.Files == 0 {
		return nil, fmt.Errorf("%s has no file to ship", dir)
	}
	return f, nil
}

func (f *Folder) scan(ignored patterns) error {
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // it was only read
	return safetar.Walk(context.Background(), root, safetar.WalkPolicy{Skip: ignored.match}, f.add)
}

func (f *Folder) add(found safetar.Entry) (err error) {
	if found.Name == "." || found.Special() {
		return nil
	}
	given := found.Header()
	header := entry(found.Name, given.Typeflag, given.Mode&0o100 != 0)
	header.Size, header.Linkname = given.Size, given.Linkname
	f.entries = append(f.entries, header)
	switch header.Typeflag {
	case tar.TypeReg:
		f.Files++
		f.Bytes += header.Size
	case tar.TypeSymlink:
		err = checkLink(header.Name, header.Linkname)
	}
	switch {
	case f.Bytes > MaxBytes:
		return fmt.Errorf("with %q %w", header.Name, ErrTooLarge)
	case len(f.entries) > MaxEntries:
		return fmt.Errorf("it has more than %d entries", MaxEntries)
	}
	return errors.Join(err, checkName(header.Name))
}

// HasFile reports whether a relative path is that of a file or a link in the bundle.
func (f *Folder) HasFile(name string) bool {
	name = path.Clean(name)
	return slices.ContainsFunc(f.entries, func(header *tar.Header) bool {
		return header.Name == name && header.Typeflag != tar.TypeDir
	})
}

// Archive writes the bundle.
func (f *Folder) Archive(to io.Writer) error {
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // it was only read
	files := &safetar.Opener{Root: root}
	defer files.Close()
	out := tar.NewWriter(to)
	for _, header := range f.entries {
		err := out.WriteHeader(header)
		if err == nil && header.Typeflag == tar.TypeReg {
			err = copyFile(out, files, header)
		}
		if err != nil {
			return err
		}
	}
	return out.Close()
}

// copyFile fails if the file's size has changed since the scan.
func copyFile(to io.Writer, files *safetar.Opener, header *tar.Header) error {
	file, err := files.Open(header.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", files.Root.Name(), err)
	}
	copied, err := io.Copy(to, file)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && copied < header.Size {
		err = fmt.Errorf("%s changed while it was read", file.Name())
	}
	return errors.Join(err, file.Close())
}

// Measure returns the digest and the size of the folder's archive.
func (f *Folder) Measure() (digest string, size int64, _ error) {
	sum := &countingHash{Hash: sha256.New()}
	err := f.Archive(sum)
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), sum.count, err
}

type countingHash struct {
	hash.Hash
	count int64
}

func (h *countingHash) Write(piece []byte) (int, error) {
	h.count += int64(len(piece))
	return h.Hash.Write(piece)
}
