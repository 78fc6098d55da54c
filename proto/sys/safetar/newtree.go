package safetar

import (
	"archive/tar"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
)

// newTree places the entries of the layouts Listed and Implied.
type newTree struct {
	*extractor
	// dirs are the directories that it has made. Nothing is made under anything else, such as a link.
	dirs map[string]bool
}

func (t *newTree) add(header *tar.Header) error {
	if err := t.admit(header); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	err := t.place(path.Clean(header.Name), header)
	if errors.Is(err, ErrTooManyNames) {
		return err
	}
	return entryError(header, err)
}

func (t *newTree) place(name string, header *tar.Header) error {
	if !filepath.IsLocal(name) {
		return ErrEscapes
	}
	if err := t.needDir(path.Dir(name)); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return t.placeDir(name, header)
	case tar.TypeLink:
		return t.hardLink(path.Clean(header.Linkname), name)
	}
	return t.create(name, header)
}

func (t *newTree) placeDir(name string, header *tar.Header) error {
	if exists := name == "." || t.Layout == Implied && t.dirs[name]; !exists {
		if err := t.makeDir(name, 0o700); err != nil {
			return err
		}
	}
	if t.KeepModes || t.KeepTimes {
		// It may be read-only, and its time moves as it fills.
		t.unfinished = append(t.unfinished, header)
		return nil
	}
	return t.setAttributes(name, header)
}

// needDir makes sure that a path is a directory of this stream.
func (t *newTree) needDir(name string) error {
	if t.dirs[name] {
		return nil
	}
	if t.Layout == Listed {
		return &fs.PathError{Op: "open directory", Path: name, Err: fs.ErrNotExist}
	}
	if err := t.needDir(path.Dir(name)); err != nil {
		return err
	}
	if err := t.makeDir(name, impliedDirMode); err != nil || t.Owner == nil {
		return err
	}
	return t.root.Lchown(name, t.Owner.User, t.Owner.Group)
}

func (t *newTree) makeDir(name string, mode fs.FileMode) error {
	if t.MaxNames > 0 && len(t.dirs) > t.MaxNames {
		return ErrTooManyNames
	}
	parent, base, err := t.parent.of(t.root, name)
	if err != nil {
		return err
	}
	t.dirs[name] = true
	return parent.Mkdir(base, mode)
}
