package filetree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// staged is the name of a copy in its stage.
const staged = "copy"

// stage takes a copy in, in a directory of its own that nobody else writes to.
type stage struct {
	tally
	root  *os.Root
	owner *Owner
	// dirs are the directories that it has made. Nothing is made under anything else, such as a link.
	dirs map[string]bool
}

func (s *stage) own(name string) error {
	if s.owner == nil {
		return nil
	}
	return s.root.Lchown(name, s.owner.User, s.owner.Group)
}

func (s *stage) writeFile(name string, mode fs.FileMode, from io.Reader) (size int64, _ error) {
	file, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(file, from)
	return size, errors.Join(err, file.Chmod(mode.Perm()), file.Close(), s.own(name))
}

func (s *stage) takeFile(from io.Reader, mode fs.FileMode) error {
	size, err := s.writeFile(staged, mode, io.LimitReader(from, s.limit.Bytes+1))
	if err != nil {
		return err
	}
	return s.addFile(size)
}

func (s *stage) takeFolder(from io.Reader) error {
	if err := s.makeDir("."); err != nil {
		return err
	}
	for entries := tar.NewReader(from); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			const maxPadding = 1 << 20
			_, err = io.Copy(io.Discard, io.LimitReader(from, maxPadding)) // so that a copy which broke off there is not taken
			return err
		}
		if err != nil {
			return notTar(err)
		}
		if err := s.addEntry(header.Name); err != nil {
			return err
		}
		if err := s.takeEntry(path.Clean(header.Name), header, entries); errors.Is(err, io.ErrUnexpectedEOF) {
			return notTar(err)
		} else if err != nil {
			return explain(header.Name, err)
		}
	}
}

func notTar(err error) error {
	if _, coded := errors.AsType[*v1.Error](err); coded {
		return err
	}
	return apierr.New(v1.Error_INVALID_ARGUMENT, "a folder must come as a whole tar stream, not compressed: %v", err)
}

func (s *stage) takeEntry(name string, header *tar.Header, content io.Reader) error {
	refuse := func(fault string) error {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "%s in the copy %s", apierr.Quote(name), fault)
	}
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if err := s.makeDir(path.Dir(name)); err != nil {
		return err
	}
	place, mode := path.Join(staged, name), fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		if err := s.makeDir(name); err != nil {
			return err
		}
		return s.root.Chmod(place, mode|0o700) // or it could be neither filled nor moved
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := s.addFile(header.Size); err != nil {
			return err
		}
		_, err := s.writeFile(place, mode, content)
		return err
	case tar.TypeSymlink:
		if header.Linkname == "" {
			return refuse("is a link without a target")
		}
		if err := s.root.Symlink(header.Linkname, place); err != nil {
			return err
		}
		return s.own(place)
	case tar.TypeLink:
		// Never to a symbolic link, which would lead elsewhere from another directory.
		first := path.Join(staged, header.Linkname)
		if info, err := s.root.Lstat(first); CheckPath(header.Linkname) != nil || err != nil || !info.Mode().IsRegular() {
			return refuse("is a hard link to no file of it")
		}
		return s.root.Link(first, place)
	}
	return refuse("is not a file, a folder or a link")
}

func (s *stage) makeDir(name string) error {
	if s.dirs[name] {
		return nil
	}
	if name != "." {
		if err := s.makeDir(path.Dir(name)); err != nil {
			return err
		}
	}
	if s.dirs[name] = true; len(s.dirs) > MaxEntries+1 {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the copy holds more than %d folders", MaxEntries)
	}
	if err := s.root.Mkdir(path.Join(staged, name), 0o755); err != nil {
		return err
	}
	return s.own(path.Join(staged, name))
}
