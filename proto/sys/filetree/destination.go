package filetree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/safetar"
)

// Owner is a user and a group, by number.
type Owner struct{ User, Group int }

// Destination is where a copy goes, by the rules of cp -R: a file replaces a file, and a folder is merged into a folder.
type Destination struct {
	// Dir is the directory that nothing may leave, and Path is in it.
	Dir, Path string
	// Name, if set, is what the copy is called in Path if that is a folder.
	Name string
	// Scratch is a directory on the disk of Dir, in which the copy stays until it is whole.
	Scratch string
	Limit   Limit
	// Placing, if set, is held while Dir is changed.
	Placing sync.Locker
	// Owner, if set, gets all that is made.
	Owner *Owner
}

// Receive reads a folder if mode is that of a directory, and otherwise a file.
// A copy that is refused or breaks off changes nothing.
func (d Destination) Receive(from io.Reader, mode fs.FileMode) (*v1.CopyResult, error) {
	root, err := os.OpenRoot(d.Dir)
	if err != nil {
		return nil, explain(".", err)
	}
	defer func() { _ = root.Close() }() // nothing is written through it
	target, err := d.target(root, mode.IsDir())
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(d.Scratch, ".roost-copy-")
	if err != nil {
		return nil, explain(target, err)
	}
	defer func() { _ = os.RemoveAll(scratch) }() // the copy has ended either way
	result, err := d.stage(scratch, from, mode)
	if err != nil {
		return nil, explain(target, err)
	}
	if d.Placing != nil {
		d.Placing.Lock()
		defer d.Placing.Unlock()
	}
	// An os.Root renames only within itself, so the staging directory moves into it first.
	arrived := filepath.Base(scratch)
	if d.Scratch != d.Dir {
		if err := os.Rename(scratch, filepath.Join(d.Dir, arrived)); err != nil {
			return nil, explain(target, err)
		}
		defer func() { _ = root.RemoveAll(arrived) }() // only empty directories are left, unless the copy has failed
	}
	onlyCheck := func(string, string) error { return nil }
	if err := merge(root, path.Join(arrived, staged), target, onlyCheck); err != nil {
		return nil, err
	}
	return result, merge(root, path.Join(arrived, staged), target, root.Rename)
}

// target returns the path that the copy will have.
func (d Destination) target(root *os.Root, folder bool) (string, error) {
	target := path.Clean(d.Path)
	info, err := root.Stat(target)
	switch {
	case err == nil && info.IsDir():
		target = path.Join(target, d.Name)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", explain(target, err)
	case strings.HasSuffix(d.Path, "/") && !folder:
		return "", apierr.New(v1.Error_NOT_FOUND, "there is no folder %s", apierr.Quote(target))
	default:
		if _, err := root.Stat(path.Dir(target)); err != nil {
			return "", explain(path.Dir(target), err)
		}
	}
	_, err = fits(root, target, folder)
	return target, err
}

// fits reports whether something is at name, and refuses it if only one of the two is a folder.
func fits(root *os.Root, name string, folder bool) (taken bool, _ error) {
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, explain(name, err)
	case info.IsDir() && !folder:
		return true, apierr.New(v1.Error_FAILED_PRECONDITION, "%s is a folder, which a file cannot replace", apierr.Quote(name))
	case folder && !info.IsDir():
		return true, apierr.New(v1.Error_FAILED_PRECONDITION, "%s is a file or a link, which a folder cannot replace", apierr.Quote(name))
	}
	return true, nil
}

// merge moves a staged tree into place by calls of rename. It replaces a link
// that is in the way of a file, and never writes through one.
func merge(root *os.Root, from, to string, rename func(from, to string) error) error {
	info, err := root.Lstat(from)
	if err != nil {
		return explain(to, err)
	}
	taken, err := fits(root, to, info.IsDir())
	if err != nil {
		return err
	}
	if !taken || !info.IsDir() {
		return explain(to, rename(from, to))
	}
	children, err := safetar.Children(root, from, 0)
	for i := 0; i < len(children) && err == nil; i++ {
		err = merge(root, path.Join(from, children[i]), path.Join(to, children[i]), rename)
	}
	return explain(to, err)
}
