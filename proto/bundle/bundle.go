// Package bundle is the format in which code is shipped: a tar archive of directories, files and
// symbolic links that stay inside it. Of all attributes it keeps only whether a file is executable.
package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/proto/sys/safetar"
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

// Variable is the environment variable that has the path of a program's code.
const Variable = "ROOST_CODE_DIR"

// epoch is every entry's time. It is not 1970, which zip cannot hold.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// entry returns the header of a path. It has no owner, and a fixed time and mode, so equal files give equal bundles.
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
	case safetar.Escapes(name):
		return fmt.Errorf("the path %.200q leaves the bundle", name)
	case len(name) > maxPathBytes || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxNameBytes }):
		return fmt.Errorf("the path %.200q is too long; the limit is %d bytes, and %d for each part", name, maxPathBytes, maxNameBytes)
	}
	return nil
}

func checkLink(name, target string) error {
	if len(target) > maxPathBytes || !safetar.LinkStaysInside(name, target) {
		return fmt.Errorf("the link %.200q leads to %.200q, which may be outside the bundle", name, target)
	}
	return nil
}
