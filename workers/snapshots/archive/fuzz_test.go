package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roost/roost/proto/bundle"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/filetree"
	"github.com/roost/roost/workers/snapshots/archive"
)

// tarOf makes an entry of each line: its type, its name, and its target or content. A change to a tar's own
// bytes would seldom get past the checksum. Every absolute name is put under outer, so that
// even a reader which escapes harms nothing; and no listing can climb further than outer is deep.
func tarOf(listing, outer string) []byte {
	var stream bytes.Buffer
	writer := tar.NewWriter(&stream)
	place := func(name string) string {
		if filepath.IsAbs(name) {
			return outer + name
		}
		return name
	}
	for line := range strings.Lines(listing) {
		words := append(strings.Fields(line), "", "", "")
		header := tar.Header{Typeflag: (words[0] + "0")[0], Name: place(words[1]), Linkname: place(words[2]), Mode: 0o755}
		if header.Typeflag == tar.TypeReg {
			header.Linkname, header.Size = "", int64(len(words[2]))
		}
		if writer.WriteHeader(&header) == nil {
			_, _ = writer.Write([]byte(words[2])[:header.Size]) // it goes to memory
		}
	}
	_ = writer.Close()
	return stream.Bytes()
}

const maxClimb = 3

// FuzzArchive gives one stream to all that unpack one: for a snapshot, a bundle and a copy.
func FuzzArchive(f *testing.F) {
	for _, listing := range []string{
		"5 .\n5 d\n0 d/f text\n1 hard d/f\n2 d/up ../hard\n2 soft d", "0 a/b/c deep\n2 a/l b/..\ng global",
		"2 l /\n0 l/new x", "2 l ../victim\n1 h l\n0 h x", "1 h ../victim", "5 ../new\n0 /new x\n6 pipe",
	} {
		f.Add(listing, uint16(0))
	}
	f.Add("0 f cut-short", uint16(1530))
	f.Fuzz(func(t *testing.T, listing string, cut uint16) {
		if strings.Count(listing, "..") > maxClimb || len(listing) > 2000 {
			t.Skip()
		}
		top := t.TempDir()
		outer := filepath.Join(top, strings.Repeat("o/", maxClimb))
		inner := filepath.Join(outer, "inner")
		must(t, errors.Join(os.MkdirAll(outer, 0o700), os.WriteFile(filepath.Join(outer, "victim"), []byte("untouched"), 0o600)))
		before, stream := describe(t, top), tarOf(listing, outer)
		stream = stream[:max(0, len(stream)-int(cut))]
		for name, unpack := range map[string]func(*testing.T, []byte, string){"snapshot": asSnapshot, "bundle": asBundle, "copy": asCopy} {
			must(t, os.Mkdir(inner, 0o700))
			unpack(t, stream, inner)
			must(t, disk.RemoveAll(inner))
			if after := describe(t, top); !slices.Equal(after, before) {
				t.Fatalf("as a %s it changed %q to %q", name, before, after)
			}
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// asSnapshot also saves what it got, and unpacks that.
func asSnapshot(t *testing.T, stream []byte, dir string) {
	t.Helper()
	if archive.Extract(t.Context(), bytes.NewReader(stream), dir) != nil {
		return
	}
	var saved bytes.Buffer
	want := describe(t, dir)
	must(t, errors.Join(archive.Write(t.Context(), &saved, dir), disk.RemoveAll(dir), os.Mkdir(dir, 0o700), archive.Extract(t.Context(), &saved, dir)))
	if got := describe(t, dir); !slices.Equal(got, want) {
		t.Fatalf("%q came back as %q", want, got)
	}
}

// asBundle requires that a worker can unpack whatever the server accepts.
func asBundle(t *testing.T, stream []byte, dir string) {
	t.Helper()
	var once, twice bytes.Buffer
	if err := bundle.Normalize(&once, bytes.NewReader(stream)); err != nil {
		if _, blamed := errors.AsType[bundle.Fault](err); !blamed {
			t.Fatalf("%v is not put down to the bundle", err)
		}
		return
	}
	if err := bundle.Normalize(&twice, bytes.NewReader(once.Bytes())); err != nil || !bytes.Equal(once.Bytes(), twice.Bytes()) {
		t.Fatalf("normalized again, the bundle changes: %v", err)
	}
	must(t, archive.Extract(t.Context(), &once, dir))
	checkLinksStayInside(t, dir)
}

func asCopy(t *testing.T, stream []byte, dir string) {
	t.Helper()
	empty := describe(t, dir)
	_, err := filetree.Destination{Dir: dir, Path: ".", Scratch: dir, Limit: filetree.Limit{Bytes: 1000}}.Receive(bytes.NewReader(stream), fs.ModeDir)
	if left := describe(t, dir); err != nil && !slices.Equal(left, empty) {
		t.Fatalf("the copy was refused with %v, and left %q", err, left)
	}
}

func checkLinksStayInside(t *testing.T, dir string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(dir)
	must(t, err)
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(target+"/", dir+"/") {
			t.Fatalf("%s leads to %s", path, target)
		}
		return err
	}))
}
