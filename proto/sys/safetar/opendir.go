package safetar

import (
	"os"
	"path"
)

// Opener opens many files of one tree, and is fastest if those of a directory come one after another.
type Opener struct {
	Root   *os.Root
	parent openDir
}

// Open opens the file at a clean path for reading. The caller must close it.
func (o *Opener) Open(name string) (*os.File, error) {
	parent, base, err := o.parent.of(o.Root, name)
	if err != nil {
		return nil, withPath(name, err)
	}
	file, err := parent.OpenFile(base, readFlags, 0)
	return file, withPath(name, err)
}

// Close releases what the opener holds, but not its Root.
func (o *Opener) Close() { o.parent.close() }

// openDir keeps the parent of the last entry open. An os.Root opens every element of a path for each
// call, and the next entry is usually in the same directory.
type openDir struct {
	name string
	root *os.Root
	// file is the same directory, for the system calls that os.Root lacks. It is opened when first needed.
	file *os.File
}

// of returns the parent of a clean, local path and the path's last element. The parent is valid until the next call.
func (d *openDir) of(root *os.Root, name string) (parent *os.Root, base string, _ error) {
	if dir := path.Dir(name); d.root == nil || d.name != dir {
		d.close()
		opened, err := OpenDir(root, dir)
		if err != nil {
			return nil, "", err
		}
		d.name, d.root = dir, opened
	}
	return d.root, path.Base(name), nil
}

// descriptorOf is like of, but returns the parent's file descriptor.
func (d *openDir) descriptorOf(root *os.Root, name string) (descriptor int, base string, _ error) {
	parent, base, err := d.of(root, name)
	if err == nil && d.file == nil {
		d.file, err = parent.Open(".")
	}
	if err != nil {
		return 0, "", err
	}
	return int(d.file.Fd()), base, nil
}

// close must be called before any directory is removed, or entries could be made in one that is gone.
func (d *openDir) close() {
	// Closing a directory loses no data.
	if d.root != nil {
		_ = d.root.Close()
	}
	if d.file != nil {
		_ = d.file.Close()
	}
	*d = openDir{}
}

// OpenDir is root.OpenRoot, except that it fails at once for a pipe, whose open would wait for a writer.
func OpenDir(root *os.Root, name string) (*os.Root, error) {
	return root.OpenRoot(name + "/.") // all but a path's last element are opened as directories
}
