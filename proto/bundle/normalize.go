package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
)

// Fault marks an error that is the archive's, and not that of the writer it is copied to.
type Fault struct{ error } //nolint:errname // it reads as what it says

func (f Fault) Unwrap() error { return f.error }

// Normalize checks any tar archive, and writes it as a bundle in which each directory comes before its entries.
func Normalize(to io.Writer, from io.Reader) error {
	n := normalizer{out: tar.NewWriter(to), in: tar.NewReader(from), seen: map[string]byte{}}
	for {
		header, err := n.in.Next()
		switch {
		case errors.Is(err, io.EOF) && len(n.seen) < 2:
			return Fault{errors.New("the bundle is empty")}
		case errors.Is(err, io.EOF):
			return n.out.Close()
		case err != nil:
			return Fault{fmt.Errorf("the bundle is not a whole, uncompressed tar archive: %w", err)}
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if err := n.add(header); err != nil {
			return err
		}
	}
}

type normalizer struct {
	out *tar.Writer
	in  *tar.Reader
	// seen has the type of each path.
	seen map[string]byte
	// bytes counts the files as they are unpacked, so a sparse one with its holes.
	bytes int64
}

func (n *normalizer) add(given *tar.Header) error {
	name := path.Clean(given.Name)
	header, err := entry(name, given.Typeflag, given.Mode&0o100 != 0), checkName(given.Name)
	switch {
	case err != nil:
	case given.Typeflag == tar.TypeDir:
		return n.directory(name)
	case given.Typeflag == tar.TypeReg || given.Typeflag == tar.TypeGNUSparse:
		header = entry(name, tar.TypeReg, given.Mode&0o100 != 0)
		header.Size = given.Size
		if given.Size > MaxBytes-n.bytes {
			err = ErrTooLarge
		}
	case given.Typeflag == tar.TypeSymlink:
		header.Linkname, err = given.Linkname, checkLink(name, given.Linkname)
	case given.Typeflag == tar.TypeLink && n.seen[path.Clean(given.Linkname)] == tar.TypeReg:
		header.Linkname = path.Clean(given.Linkname)
	default:
		err = fmt.Errorf("%.200q is not a directory, a file or a link to one in the bundle", name)
	}
	if err != nil {
		return Fault{err}
	}
	if err := n.directory(path.Dir(name)); err != nil {
		return err
	}
	if err := n.write(header); err != nil {
		return err
	}
	n.bytes += header.Size
	_, err = io.CopyN(n.out, n.in, header.Size)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return Fault{fmt.Errorf("the bundle ends within %.200q", name)}
	}
	return err
}

func (n *normalizer) directory(name string) error {
	if n.seen[name] == tar.TypeDir {
		return nil
	}
	if name != "." {
		if err := n.directory(path.Dir(name)); err != nil {
			return err
		}
	}
	return n.write(entry(name, tar.TypeDir, true))
}

func (n *normalizer) write(header *tar.Header) error {
	if _, taken := n.seen[header.Name]; taken {
		return Fault{fmt.Errorf("%.200q is in the bundle twice, or as a file or link that a path leads through", header.Name)}
	}
	n.seen[header.Name] = header.Typeflag
	if len(n.seen) > MaxEntries+1 {
		return Fault{fmt.Errorf("the bundle has more than %d entries", MaxEntries)}
	}
	return n.out.WriteHeader(header)
}
