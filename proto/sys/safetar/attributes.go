package safetar

import (
	"archive/tar"
	"io/fs"

	"golang.org/x/sys/unix"
)

// impliedDirMode is the mode of a directory that a stream does not list.
const impliedDirMode = 0o755

func (x *extractor) ownerOf(header *tar.Header) (_ Owner, changes bool) {
	if x.Owner != nil {
		return *x.Owner, true
	}
	return Owner{header.Uid, header.Gid}, x.KeepOwners && x.privileged
}

func (x *extractor) modeOf(header *tar.Header) fs.FileMode {
	mode := header.FileInfo().Mode()
	if x.Layout == Layer && header.Typeflag == tar.TypeDir && !x.privileged {
		// A layer's directory gets its mode before its entries, and an os.Root must be able to read it to reach those.
		mode |= 0o400
	}
	switch {
	case x.KeepModes:
		return mode & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	case header.Typeflag == tar.TypeDir:
		return mode.Perm() | 0o700
	}
	return mode.Perm()
}

// setAttributes gives a directory or a symbolic link its owner, time and mode. It follows no link.
func (x *extractor) setAttributes(name string, header *tar.Header) error {
	parent, base, err := x.parent.of(x.root, name)
	if err != nil {
		return err
	}
	// The owner comes first, since changing it clears the set-id bits.
	if owner, changes := x.ownerOf(header); changes {
		if err := parent.Lchown(base, owner.User, owner.Group); err != nil {
			return err
		}
	}
	if err := x.setTime(name, header); err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	return parent.Chmod(base, x.modeOf(header))
}

// setTime does not use Chtimes, which follows a symbolic link and wraps around for a time outside the years 1678 to 2262.
func (x *extractor) setTime(name string, header *tar.Header) error {
	if !x.KeepTimes {
		return nil
	}
	modified, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return &fs.PathError{Op: "utimensat", Path: name, Err: err}
	}
	parent, base, err := x.parent.descriptorOf(x.root, name)
	if err != nil {
		return err
	}
	if err := unix.UtimesNanoAt(parent, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return &fs.PathError{Op: "utimensat", Path: name, Err: err}
	}
	return nil
}
