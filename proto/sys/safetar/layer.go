package safetar

import (
	"archive/tar"
	"errors"
	"hash/maphash"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

const (
	// whiteoutPrefix begins the name of an entry that deletes what older layers have under the rest of that name.
	whiteoutPrefix = ".wh."
	// opaqueWhiteout is the name of an entry that deletes all that older layers have in its directory.
	opaqueWhiteout = ".wh..wh..opq"
)

// layer places the entries of the layout Layer.
type layer struct {
	*extractor
	// own has the paths that this layer has made and the directories above them. Its whiteouts leave those alone.
	own nameSet
}

// nameSet holds hashes, since names can be long.
type nameSet map[uint64]struct{}

var nameSeed = maphash.MakeSeed()

func (s nameSet) add(name string) { s[maphash.String(nameSeed, name)] = struct{}{} }

func (s nameSet) has(name string) bool {
	_, found := s[maphash.String(nameSeed, name)]
	return found
}

func (l *layer) add(header *tar.Header) error {
	name, err := l.resolve(header.Name)
	if err != nil || name == "." {
		return entryError(header, err)
	}
	dir, base := path.Dir(name), path.Base(name)
	if base == opaqueWhiteout {
		return entryError(header, l.hideChildren(dir))
	}
	if hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix); isWhiteout {
		if strings.Trim(hidden, ".") == "" {
			return nil // it would name the directory itself, or the one above
		}
		return entryError(header, l.hide(path.Join(dir, hidden)))
	}
	if err := l.record(name, header); err != nil {
		return err
	}
	return entryError(header, l.replace(name, header))
}

// resolve returns a clean path from the root in which only the last element can be a link. An os.Root
// alone would refuse an absolute link, and images are full of those.
func (l *layer) resolve(name string) (string, error) {
	dir, base := path.Split(path.Clean("/" + name))
	parent, err := securejoin.SecureJoin(l.root.Name(), dir)
	if err != nil {
		return "", err
	}
	whole := filepath.Join(parent, base)
	if len(whole) >= unix.PathMax {
		return "", unix.ENAMETOOLONG // it could be made, but then neither measured nor synced by its path
	}
	return filepath.Rel(l.root.Name(), whole)
}

// record notes an entry and the directories above it as the layer's own, and has each admitted.
func (l *layer) record(name string, header *tar.Header) error {
	l.own.add(name)
	err := l.admit(header)
	for dir := path.Dir(name); err == nil && dir != "." && !l.own.has(dir); dir = path.Dir(dir) {
		l.own.add(dir)
		err = l.admit(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: impliedDirMode})
	}
	if l.MaxNames > 0 && len(l.own) > l.MaxNames {
		return ErrTooManyNames
	}
	return err
}

// replace makes an entry in place of what is there. Only a directory is merged into a directory.
func (l *layer) replace(name string, header *tar.Header) error {
	parent, base, err := l.parent.of(l.root, name)
	if errors.Is(err, fs.ErrNotExist) {
		if err := l.root.MkdirAll(path.Dir(name), impliedDirMode); err != nil {
			return err
		}
		parent, base, err = l.parent.of(l.root, name)
	}
	if err != nil {
		return err
	}
	if existing, err := parent.Lstat(base); err == nil {
		if existing.IsDir() && header.Typeflag == tar.TypeDir {
			return l.setAttributes(name, header)
		}
		if err := l.removeAll(name); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeDir:
		if err := l.root.Mkdir(name, 0o700); err != nil {
			return err
		}
		// At once and not at the end, when a later entry may have replaced it.
		return l.setAttributes(name, header)
	case tar.TypeLink:
		source, err := l.resolve(header.Linkname)
		if err != nil {
			return err
		}
		return l.hardLink(source, name)
	}
	return l.create(name, header)
}

// hide removes what older layers have at or under a path.
func (l *layer) hide(name string) error {
	if !l.own.has(name) {
		return l.removeAll(name)
	}
	if info, err := l.root.Lstat(name); err == nil && info.IsDir() {
		return l.hideChildren(name)
	}
	return nil
}

func (l *layer) hideChildren(dir string) (err error) {
	children, _ := Children(l.root, dir, 0) // without the directory there is nothing to hide
	for _, child := range children {
		err = errors.Join(err, l.hide(path.Join(dir, child)))
	}
	return err
}

// removeAll also removes read-only directories.
func (l *layer) removeAll(name string) error {
	l.parent.close()
	if err := l.root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	l.makeWritable(name)
	return l.root.RemoveAll(name)
}

// makeWritable ignores failures, since the removal that follows reports what is left.
func (l *layer) makeWritable(name string) {
	if info, err := l.root.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = l.root.Chmod(name, 0o700)
	children, _ := Children(l.root, name, 0)
	for _, child := range children {
		l.makeWritable(path.Join(name, child))
	}
}
