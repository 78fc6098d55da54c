// Package tartest makes small tar archives for tests.
package tartest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

// Of makes an archive of entries between spaces: "dir/", "file=text", "link->target", "link=>first" and "pipe|".
// Edit, if set, may change each header.
func Of(t *testing.T, entries string, edit func(*tar.Header)) *bytes.Buffer {
	t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for entry := range strings.FieldsSeq(entries) {
		header, text := &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o755}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		} else if name, content, ok := strings.Cut(entry, "="); ok {
			header.Typeflag, header.Name, header.Size, text = tar.TypeReg, name, int64(len(content)), content
		} else if name, ok := strings.CutSuffix(entry, "|"); ok {
			header.Typeflag, header.Name = tar.TypeFifo, name
		}
		if edit != nil {
			edit(header)
		}
		headerErr := w.WriteHeader(header)
		_, textErr := io.WriteString(w, text)
		if err := errors.Join(headerErr, textErr); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return &packed
}
