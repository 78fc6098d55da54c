// Package filetree copies a file or a folder between two parties of which neither trusts the
// other, or the programs that work in its directory meanwhile. A file travels as its bytes, and
// a folder as a tar stream of directories, files and symbolic links. A link is copied as it is,
// wherever it leads, and nothing is read or written through one that leads out.
// Permissions are kept; owners, times and the set-id bits are not.
package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/safetar"
)

// The content types of a copy.
const (
	FileType   = "application/octet-stream"
	FolderType = "application/x-tar"
)

// Bounds on one copy.
const (
	MaxEntries   = 100_000
	maxPathBytes = 1024
	maxDepth     = 100
)

// Limit bounds the bytes in the files of a copy.
type Limit struct {
	Bytes int64
	// Origin says who has set it.
	Origin string
}

// Check refuses a copy of so many bytes.
func (l Limit) Check(bytes int64) error {
	if bytes > l.Bytes {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the copy holds more than %d bytes, which is %s", l.Bytes, l.Origin)
	}
	return nil
}

// CheckPath refuses a path that is not relative, or that leads up.
func CheckPath(name string) error {
	switch {
	case len(name) > maxPathBytes || strings.Count(name, "/") > maxDepth:
		return fmt.Errorf("is longer than %d bytes, or deeper than %d folders", maxPathBytes, maxDepth)
	case strings.ContainsRune(name, 0):
		return errors.New("must not hold a NUL")
	case path.IsAbs(name):
		return errors.New("must be relative")
	case safetar.Escapes(name):
		return errors.New(`must not have ".." in it`)
	}
	return nil
}

// ParseMode reads permissions in octal. Empty means 644.
func ParseMode(text string) (fs.FileMode, error) {
	if text == "" {
		return 0o644, nil
	}
	mode, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return 0, errors.New("must be from 0 to 777, in octal")
	}
	return fs.FileMode(mode), nil
}

// FormatMode reverses ParseMode.
func FormatMode(mode fs.FileMode) string { return strconv.FormatUint(uint64(mode.Perm()), 8) }

func checkEntryPath(name string) error {
	if err := CheckPath(name); err != nil {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the path %s in the copy %v", apierr.Quote(name), err)
	}
	return nil
}

func tooManyEntries() error {
	return apierr.New(v1.Error_INVALID_ARGUMENT, "the copy holds more than %d files, folders and links", MaxEntries)
}

// tally counts the files of a copy against its limit.
type tally struct {
	limit        Limit
	files, bytes int64
}

func (t *tally) addFile(size int64) error {
	if err := t.limit.Check(size); err != nil { // first, so that the sum cannot overflow
		return err
	}
	t.files, t.bytes = t.files+1, t.bytes+size
	return t.limit.Check(t.bytes)
}

// explain gives an error a code. It names the file as the caller knows it, and reveals no path of the host.
func explain(name string, err error) error {
	if _, coded := errors.AsType[*v1.Error](err); coded || err == nil {
		return err
	}
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	} else if onLink, ok := errors.AsType[*os.LinkError](err); ok {
		err = onLink.Err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return apierr.New(v1.Error_NOT_FOUND, "%s does not exist", apierr.Quote(name))
	case errors.Is(err, syscall.ENOSPC):
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the disk has no room for %s", apierr.Quote(name))
	}
	return apierr.New(v1.Error_FAILED_PRECONDITION, "%s: %v", apierr.Quote(name), err)
}
