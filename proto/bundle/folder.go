package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Folder is what a bundle takes of a directory. The same files give the same archive, whatever
// their times, owners and place.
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
	if err := f.scan(".", ignored); err != nil {
		return nil, fmt.Errorf("%s: %w; %s can leave files out", dir, err, IgnoreFile)
	}
	if f.Files == 0 {
		return nil, fmt.Errorf("%s has no file to ship", dir)
	}
	return f, nil
}

func (f *Folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

func (f *Folder) scan(parent string, ignored patterns) error {
	children, err := os.ReadDir(f.path(parent))
	for i := 0; i < len(children) && err == nil; i++ {
		name, child := path.Join(parent, children[i].Name()), children[i]
		if ignored.match(name, child.IsDir()) {
			continue
		}
		if err = f.add(name, child); err == nil && child.IsDir() {
			err = f.scan(name, ignored)
		}
	}
	return err
}

func (f *Folder) add(name string, found fs.DirEntry) error {
	info, err := found.Info()
	if err != nil {
		return err
	}
	var header *tar.Header
	switch mode := info.Mode(); {
	case mode.IsDir():
		header = entry(name, tar.TypeDir, true)
	case mode.IsRegular():
		header = entry(name, tar.TypeReg, mode&0o100 != 0)
		header.Size, f.Files, f.Bytes = info.Size(), f.Files+1, f.Bytes+info.Size()
	case mode&fs.ModeSymlink != 0:
		header = entry(name, tar.TypeSymlink, true)
		if header.Linkname, err = os.Readlink(f.path(name)); err == nil {
			err = checkLink(name, header.Linkname)
		}
	default:
		return nil // sockets, pipes and devices hold no data
	}
	switch f.entries = append(f.entries, header); {
	case f.Bytes > MaxBytes:
		return fmt.Errorf("with %q %w", name, ErrTooLarge)
	case len(f.entries) > MaxEntries:
		return fmt.Errorf("it has more than %d entries", MaxEntries)
	}
	return errors.Join(err, checkName(name))
}

// HasFile reports whether a relative path is that of a file or a link in the bundle.
func (f *Folder) HasFile(name string) bool {
	name = path.Clean(name)
	return slices.ContainsFunc(f.entries, func(header *tar.Header) bool { return header.Name == name && header.Typeflag != tar.TypeDir })
}

// Archive writes the bundle.
func (f *Folder) Archive(to io.Writer) error {
	out := tar.NewWriter(to)
	for _, header := range f.entries {
		err := out.WriteHeader(header)
		if err == nil && header.Typeflag == tar.TypeReg {
			err = f.copyFile(out, header)
		}
		if err != nil {
			return err
		}
	}
	return out.Close()
}

func (f *Folder) copyFile(to io.Writer, header *tar.Header) error {
	file, err := os.Open(f.path(header.Name))
	if err != nil {
		return err
	}
	copied, err := io.Copy(to, file)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && copied < header.Size {
		err = fmt.Errorf("%s changed while it was read", file.Name())
	}
	return errors.Join(err, file.Close())
}
