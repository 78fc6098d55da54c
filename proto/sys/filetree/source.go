package filetree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// MaxSkipped bounds Source.Skipped.
const MaxSkipped = 16

// Source is a file or a folder that has been measured, and can be sent.
type Source struct {
	Mode         fs.FileMode
	Files, Bytes int64
	// Skipped has the first of the sockets, pipes and devices, which are not sent.
	Skipped []string

	limit  Limit
	file   *os.File
	folder *os.Root
}

// Open follows a link at name only within root. The caller must close the source.
func Open(root *os.Root, name string, limit Limit) (*Source, error) {
	file, info, err := open(root, name)
	if err != nil {
		return nil, explain(name, err)
	}
	s := &Source{Mode: info.Mode(), Files: 1, Bytes: info.Size(), limit: limit, file: file}
	switch {
	case info.Mode().IsRegular():
		err = limit.Check(s.Bytes)
	case !info.IsDir():
		err = apierr.New(v1.Error_FAILED_PRECONDITION, "%s is neither a file nor a folder", apierr.Quote(name))
	default:
		if s.folder, err = root.OpenRoot(name); err == nil {
			w := walk{root: s.folder, tally: tally{limit: limit}}
			err = w.addChildren(".")
			s.Files, s.Bytes, s.Skipped = w.files, w.bytes, w.skipped
		}
	}
	if err != nil {
		s.Close()
		return nil, explain(name, err)
	}
	return s, nil
}

// open does not wait for the other end of a pipe.
func open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// Close gives back what was only read.
func (s *Source) Close() {
	if _ = s.file.Close(); s.folder != nil {
		_ = s.folder.Close()
	}
}

// ContentType is FileType or FolderType.
func (s *Source) ContentType() string {
	if s.Mode.IsDir() {
		return FolderType
	}
	return FileType
}

// Send writes the copy. After an error, what it has written must not be taken for the whole.
func (s *Source) Send(to io.Writer) error {
	if s.folder == nil {
		return copyExactly(to, s.file, s.Bytes)
	}
	w := walk{root: s.folder, tally: tally{limit: s.limit}, tar: tar.NewWriter(to)}
	if err := w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "./", Mode: int64(s.Mode.Perm())}); err != nil {
		return err
	}
	if err := w.addChildren("."); err != nil {
		return err
	}
	return w.tar.Close()
}

func copyExactly(to io.Writer, from io.Reader, size int64) error {
	_, err := io.CopyN(to, from, size)
	if errors.Is(err, io.EOF) {
		return errors.New("a file has shrunk while it was copied")
	}
	return err
}

// walk only measures if it has no tar.
type walk struct {
	tally
	root    *os.Root
	tar     *tar.Writer
	skipped []string
}

// childrenOf returns one more than a copy may hold, at most.
func childrenOf(root *os.Root, dir string) ([]string, error) {
	file, _, err := open(root, dir)
	if err != nil {
		return nil, err
	}
	children, err := file.Readdirnames(MaxEntries + 1)
	if _ = file.Close(); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.Sort(children)
	return children, nil
}

func (w *walk) addChildren(dir string) error {
	children, err := childrenOf(w.root, dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		name := path.Join(dir, child)
		// What a running program has removed meanwhile is no part of the copy.
		if err := w.add(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return explain(name, err)
		}
	}
	return nil
}

func (w *walk) add(name string) error {
	if err := w.addEntry(name); err != nil {
		return err
	}
	info, err := w.root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch mode := info.Mode(); {
	case mode.IsRegular():
		return w.addRegular(header)
	case mode.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		if err := w.write(header); err != nil {
			return err
		}
		return w.addChildren(name)
	case mode.Type() == fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = w.root.Readlink(name)
		if err != nil {
			return err
		}
		return w.write(header)
	}
	if len(w.skipped) < MaxSkipped {
		w.skipped = append(w.skipped, name)
	}
	return nil
}

// addRegular opens the file to measure it too, so that one which cannot be read is told of before anything is sent.
func (w *walk) addRegular(header *tar.Header) error {
	file, info, err := open(w.root, header.Name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	if !info.Mode().IsRegular() {
		return fs.ErrNotExist
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := w.addFile(header.Size); err != nil || w.tar == nil {
		return err
	}
	if err := w.write(header); err != nil {
		return err
	}
	return copyExactly(w.tar, file, header.Size)
}

func (w *walk) write(header *tar.Header) error {
	if w.tar == nil {
		return nil
	}
	return w.tar.WriteHeader(header)
}
