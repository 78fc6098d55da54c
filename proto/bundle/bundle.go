// Package bundle is the format in which code is shipped: a tar archive of directories, files and
// symbolic links that stay inside it. Of all attributes it keeps only whether a file is executable.
package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// The limits of one bundle.
const (
	MaxBytes   = 1 << 30
	MaxEntries = 100_000
	// A longer path would leave a worker no room for its own directory.
	maxPathBytes = 1024
	maxNameBytes = 255
)

// ErrTooLarge is the refusal of a bundle over MaxBytes.
var ErrTooLarge = errors.New("the bundle is over the limit of 1 GiB")

// Variable has the path of a program's code.
const Variable = "ROOST_CODE_DIR"

// epoch is every entry's time. It is not 1970, which zip cannot hold.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// entry is all that a bundle says of one path.
func entry(name string, kind byte, executable bool) *tar.Header {
	header := &tar.Header{Name: name, Typeflag: kind, Mode: 0o444, ModTime: epoch}
	if executable || kind != tar.TypeReg {
		header.Mode = 0o555
	}
	return header
}

func checkName(name string) error {
	parts := strings.Split(name, "/")
	switch {
	case path.IsAbs(name) || slices.Contains(parts, ".."):
		return fmt.Errorf("the path %.200q leaves the bundle", name)
	case len(name) > maxPathBytes || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxNameBytes }):
		return fmt.Errorf("the path %.200q is too long; the limit is %d bytes, and %d for each part", name, maxPathBytes, maxNameBytes)
	}
	return nil
}

// checkLink lets a target climb only at its start, where the directories are real ones. After
// another link, ".." could lead anywhere.
func checkLink(name, target string) error {
	depth, descended := strings.Count(name, "/"), false
	inside := target != "" && !path.IsAbs(target) && len(target) <= maxPathBytes
	for part := range strings.SplitSeq(target, "/") {
		if part == ".." {
			depth--
			inside = inside && !descended && depth >= 0
		} else if part != "." && part != "" {
			descended = true
		}
	}
	if !inside {
		return fmt.Errorf("the link %.200q leads to %.200q, which may be outside the bundle", name, target)
	}
	return nil
}

// Fault is something wrong with an archive, and not with where it is written to.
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
		if header.Size = given.Size; given.Size > MaxBytes-n.bytes {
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
	if _, err = io.CopyN(n.out, n.in, header.Size); errors.Is(err, io.ErrUnexpectedEOF) {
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
	if n.seen[header.Name] = header.Typeflag; len(n.seen) > MaxEntries+1 {
		return Fault{fmt.Errorf("the bundle has more than %d entries", MaxEntries)}
	}
	return n.out.WriteHeader(header)
}
