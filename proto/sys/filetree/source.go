package filetree

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/safetar"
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
	file, info, err := safetar.Open(root, name)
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
		err = s.measureFolder(root, name)
	}
	if err != nil {
		s.Close()
		return nil, explain(name, err)
	}
	return s, nil
}

// measureFolder opens each file too, so that one which cannot be read is reported before anything is sent.
func (s *Source) measureFolder(root *os.Root, name string) (err error) {
	s.folder, err = safetar.OpenDir(root, name)
	if err != nil {
		return err
	}
	counted := tally{limit: s.limit}
	err = s.walk(func(entry safetar.Entry) error {
		if entry.Special() && len(s.Skipped) < MaxSkipped {
			s.Skipped = append(s.Skipped, entry.Name)
		}
		if !entry.Info.Mode().IsRegular() {
			return nil
		}
		return entry.Read(func(_ *os.File, size int64) error { return counted.addFile(size) })
	})
	s.Files, s.Bytes = counted.files, counted.bytes
	return err
}

// Close releases the source. It was only read, so no error matters.
func (s *Source) Close() {
	_ = s.file.Close()
	if s.folder != nil {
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
		return safetar.CopyExactly(to, s.file, s.Bytes)
	}
	stream, counted := tar.NewWriter(to), tally{limit: s.limit}
	if err := stream.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "./", Mode: int64(s.Mode.Perm())}); err != nil {
		return err
	}
	err := s.walk(func(entry safetar.Entry) error {
		if entry.Special() {
			return nil
		}
		header := entry.Header()
		switch header.Typeflag {
		case tar.TypeReg:
			// The files may have grown since they were measured, so they are counted again.
			return entry.Read(func(file *os.File, size int64) error {
				if err := counted.addFile(size); err != nil {
					return err
				}
				header.Size = size
				return safetar.WriteFile(stream, header, file)
			})
		case tar.TypeDir:
			header.Name += "/"
		}
		return stream.WriteHeader(header)
	})
	if err != nil {
		return err
	}
	return stream.Close()
}

// walk visits what is below the folder, within the bounds on entries and paths. It leaves out
// what a running program removes meanwhile. A visit ends it by an error, so it takes no context.
func (s *Source) walk(visit func(safetar.Entry) error) error {
	policy := safetar.WalkPolicy{Live: true, MaxNames: MaxEntries}
	err := safetar.Walk(context.Background(), s.folder, policy, func(entry safetar.Entry) error {
		if entry.Name == "." {
			return nil
		}
		if err := checkEntryPath(entry.Name); err != nil {
			return err
		}
		err := visit(entry)
		if errors.Is(err, fs.ErrNotExist) {
			return err // as it is, so that the walker leaves the entry out
		}
		return explain(entry.Name, err)
	})
	if errors.Is(err, safetar.ErrTooManyNames) {
		return tooManyEntries()
	}
	if onPath, ok := errors.AsType[*fs.PathError](err); ok && onPath.Path != "." {
		return explain(onPath.Path, err)
	}
	return err
}
