package safetar

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
)

var (
	// ErrEscapes is the refusal of a path that is absolute or leads out of the root.
	ErrEscapes = errors.New("the path leads out of the directory")
	// ErrHardLink is the refusal under Policy.HardLinksToFilesOnly.
	ErrHardLink = errors.New("it is a hard link to no regular file")
)

// EntryError is a failure to make one entry.
type EntryError struct {
	// Name is as the stream has it.
	Name string
	Err  error
}

func (e *EntryError) Error() string { return fmt.Sprintf("%.200q: %v", e.Name, e.Err) }
func (e *EntryError) Unwrap() error { return e.Err }

func entryError(header *tar.Header, err error) error {
	if err == nil {
		return nil
	}
	return &EntryError{header.Name, err}
}

const bufferBytes = 32 << 10

// Extract makes the entries of a tar stream under a root that nothing else writes to. It reads no further than the
// stream's end marker. A failure to make an entry is an *EntryError. ErrTooManyNames, and the errors of ctx, of
// Admit and of reading a header, are returned as they are. After an error the root holds a part of the stream.
func Extract(ctx context.Context, from io.Reader, root *os.Root, policy Policy) error {
	x := &extractor{
		Policy: policy, root: root, stream: tar.NewReader(ContextReader(ctx, from)), buffer: make([]byte, bufferBytes),
		privileged: os.Geteuid() == 0,
	}
	defer x.parent.close()
	add := (&newTree{extractor: x, dirs: map[string]bool{".": true}}).add
	if policy.Layout == Layer {
		add = (&layer{extractor: x, own: nameSet{}}).add
	}
	for {
		header, err := x.stream.Next()
		if errors.Is(err, io.EOF) {
			return x.finishDirs()
		}
		if err == nil {
			err = add(header)
		}
		if err != nil {
			return err
		}
	}
}

// extractor makes entries. Where each goes is decided by a newTree or a layer.
type extractor struct {
	Policy
	// privileged is set if the process is root.
	privileged bool
	root       *os.Root
	stream     *tar.Reader
	buffer     []byte
	parent     openDir
	// unfinished are the directories whose attributes are set at the end.
	unfinished []*tar.Header
}

func (x *extractor) admit(header *tar.Header) error {
	if x.Admit == nil {
		return nil
	}
	return x.Admit(header)
}

// finishDirs goes deepest first, since a directory may lose the permission to reach its entries.
func (x *extractor) finishDirs() error {
	for _, header := range slices.Backward(x.unfinished) {
		if err := x.setAttributes(path.Clean(header.Name), header); err != nil {
			return entryError(header, err)
		}
	}
	return nil
}

// create makes a file or a symbolic link at a clean path whose parent exists. It never replaces anything.
func (x *extractor) create(name string, header *tar.Header) error {
	parent, base, err := x.parent.of(x.root, name)
	if err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		file, err := parent.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(x.fill(file, header), file.Close()); err != nil {
			return err
		}
		return x.setTime(name, header)
	case tar.TypeSymlink:
		if err := parent.Symlink(header.Linkname, base); err != nil {
			return err
		}
		return x.setAttributes(name, header)
	}
	return nil
}

// fill gives a new file its content, owner and mode.
func (x *extractor) fill(file *os.File, header *tar.Header) error {
	to := &fileWriter{file: file, sparse: x.Sparse}
	if _, err := io.CopyBuffer(to, x.stream, x.buffer); err != nil {
		return err
	}
	if to.endsInHole {
		if err := file.Truncate(header.Size); err != nil {
			return err
		}
	}
	// The owner comes first, since changing it clears the set-id bits.
	if owner, changes := x.ownerOf(header); changes {
		if err := file.Chown(owner.User, owner.Group); err != nil {
			return err
		}
	}
	return file.Chmod(x.modeOf(header))
}

func (x *extractor) hardLink(source, name string) error {
	if x.HardLinksToFilesOnly {
		if info, err := x.root.Lstat(source); err != nil || !info.Mode().IsRegular() {
			return ErrHardLink
		}
	}
	return x.root.Link(source, name)
}

// fileWriter writes a new file. If sparse, it seeks past each piece that is all zeros.
type fileWriter struct {
	file               *os.File
	sparse, endsInHole bool
}

var zeros [bufferBytes]byte

func (w *fileWriter) Write(piece []byte) (int, error) {
	w.endsInHole = w.sparse && bytes.HasPrefix(zeros[:], piece)
	if !w.endsInHole {
		return w.file.Write(piece)
	}
	_, err := w.file.Seek(int64(len(piece)), io.SeekCurrent)
	return len(piece), err
}
