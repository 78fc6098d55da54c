package filetree

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/safetar"
)

// staged is the name of a copy in its staging directory.
const staged = "copy"

// stage receives a copy in a staging directory, which nobody else writes to.
func (d Destination) stage(dir string, from io.Reader, mode fs.FileMode) (*v1.CopyResult, error) {
	s := stager{path: filepath.Join(dir, staged), tally: tally{limit: d.Limit}, owner: d.Owner}
	var err error
	if mode.IsDir() {
		err = s.receiveFolder(senderReader{from})
	} else {
		err = s.receiveFile(senderReader{from}, mode)
	}
	if err == nil && d.Owner != nil {
		err = os.Lchown(s.path, d.Owner.User, d.Owner.Group)
	}
	return &v1.CopyResult{Files: s.files, Bytes: s.bytes}, err
}

// senderReader gives errors of the sender a code, so that they are not taken for errors of the disk.
type senderReader struct{ io.Reader }

func (r senderReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = apierr.New(v1.Error_UNAVAILABLE, "the copy broke off, and nothing of it is kept: %v", err)
	}
	return n, err
}

// stager writes one copy at a path.
type stager struct {
	tally
	path    string
	owner   *Owner
	entries int
}

func (s *stager) receiveFile(from io.Reader, mode fs.FileMode) error {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(from, s.limit.Bytes+1))
	if err := errors.Join(err, file.Chmod(mode.Perm()), file.Close()); err != nil {
		return err
	}
	return s.addFile(size)
}

func (s *stager) receiveFolder(from io.Reader) error {
	if err := os.Mkdir(s.path, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.path)
	if err != nil {
		return err
	}
	policy := safetar.Policy{
		Layout: safetar.Implied, Admit: s.admit, MaxNames: MaxEntries, HardLinksToFilesOnly: true, Owner: (*safetar.Owner)(s.owner),
	}
	// A caller ends a copy by ending its reader.
	err = safetar.Extract(context.Background(), from, root, policy)
	if err := cmp.Or(explainExtraction(err), root.Close()); err != nil {
		return err
	}
	// The padding after the end marker is read too, so that a copy which broke off there is not kept.
	const maxPadding = 1 << 20
	_, err = io.Copy(io.Discard, io.LimitReader(from, maxPadding))
	return err
}

func (s *stager) admit(header *tar.Header) error {
	s.entries++
	if s.entries > MaxEntries {
		return tooManyEntries()
	}
	if err := checkEntryPath(header.Name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir, tar.TypeXGlobalHeader:
	case tar.TypeReg, tar.TypeGNUSparse:
		return s.addFile(header.Size)
	case tar.TypeSymlink:
		if header.Linkname == "" {
			return invalidEntry(header.Name, "is a link without a target")
		}
	case tar.TypeLink:
		if CheckPath(header.Linkname) != nil {
			return invalidEntry(header.Name, linksToNoFile)
		}
	default:
		return invalidEntry(header.Name, "is not a file, a folder or a link")
	}
	return nil
}

const linksToNoFile = "is a hard link to no file of it"

func invalidEntry(name, violation string) error {
	return apierr.New(v1.Error_INVALID_ARGUMENT, "%s in the copy %s", apierr.Quote(path.Clean(name)), violation)
}

// explainExtraction gives an error of safetar.Extract a code.
func explainExtraction(err error) error {
	if coded, ok := errors.AsType[*v1.Error](err); ok {
		return coded
	}
	entry, onEntry := errors.AsType[*safetar.EntryError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, safetar.ErrTooManyNames):
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the copy holds more than %d folders", MaxEntries)
	case !onEntry:
		return notTar(err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return notTar(entry.Err)
	case errors.Is(err, safetar.ErrHardLink):
		return invalidEntry(entry.Name, linksToNoFile)
	}
	return explain(entry.Name, entry.Err)
}

func notTar(err error) error {
	return apierr.New(v1.Error_INVALID_ARGUMENT, "a folder must come as a whole tar stream, not compressed: %v", err)
}
