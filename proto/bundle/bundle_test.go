package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folderOf(t *testing.T, ignore, files string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte(ignore), 0o600))
	for name := range strings.FieldsSeq(files) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	return dir
}

func TestIgnoreFile(t *testing.T) {
	const files = "#x .git/HEAD a.log b/a.log b/build/x build main"
	for ignore, want := range map[string]string{
		"":                               "#x a.log b/a.log b/build/x build main",
		"#x\n*.log  \n":                  "#x b/build/x build main",
		"\ufeff\\#x\r\n/a.log\r\n":       "b/a.log b/build/x build main",
		"build/\n*.log\n!b/a.log":        "#x b/a.log build main",
		"b/**\n!b/a.log\n[!#]ain":        "#x a.log b/a.log build",
		"**/build\nb/**/a.log\n!.git":    "#x .git/HEAD a.log main",
		"\xff\xfeb\x00*\x00\r\x00\n\x00": "#x a.log main",
		"main\n[a":                       "#x a.log b/a.log b/build/x build",
		"main\r*.log\r":                  "#x b/build/x build",
		"*":                              "has no file to ship",
	} {
		folder, err := Scan(folderOf(t, ignore, files))
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q: %v, want %s", ignore, err, want)
			}
			continue
		}
		var kept []string
		for name := range strings.FieldsSeq(files) {
			if folder.HasFile(name) {
				kept = append(kept, name)
			}
		}
		if got := strings.Join(kept, " "); got != want {
			t.Errorf("%q keeps %s, want %s", ignore, got, want)
		}
	}
}

func TestOnlyContentAndExecutableBitCount(t *testing.T) {
	archiveWith := func(mode os.FileMode, changed time.Time) string {
		dir := folderOf(t, "", "a b/c")
		must(t, errors.Join(os.Chmod(filepath.Join(dir, "a"), mode), os.Chtimes(filepath.Join(dir, "a"), changed, changed), os.Symlink("../a", filepath.Join(dir, "b/link"))))
		folder, err := Scan(dir)
		must(t, err)
		var archive bytes.Buffer
		must(t, folder.Archive(&archive))
		must(t, Normalize(io.Discard, bytes.NewReader(archive.Bytes())))
		return archive.String()
	}
	plain := archiveWith(0o600, time.Now())
	if plain != archiveWith(0o664, time.Unix(5, 0)) || plain == archiveWith(0o700, time.Now()) {
		t.Fatal("the archive depends on a time or a mode, or has lost the executable bit")
	}
}

// Templates name their code by its digest, so a change would make every unchanged folder look new.
func TestTheDigestOfAFolderNeverChanges(t *testing.T) {
	dir := folderOf(t, "*.log", "a a.b a.log b/c b/d/e é "+strings.Repeat("long", 40))
	must(t, errors.Join(os.Chmod(dir+"/a", 0o700), os.Symlink("../a", dir+"/b/link"), os.Link(dir+"/a", dir+"/hard")))
	folder, err := Scan(dir)
	must(t, err)
	digest, _, err := folder.Measure()
	must(t, err)
	if want := "sha256:dea8fa99ae0036edb964f5745f13a2682a17d91cd12e90458b241b0f882a9c03"; digest != want {
		t.Errorf("the digest is %s, want %s", digest, want)
	}
}

func TestNoPathLeavesABundle(t *testing.T) {
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
	}
	for _, c := range []struct {
		entries []tar.Header
		want    string
	}{
		{[]tar.Header{{Name: "/abs"}}, "leaves the bundle"},
		{[]tar.Header{{Name: "a/../../b"}}, "leaves the bundle"},
		{[]tar.Header{link("a/l", "../..")}, "outside the bundle"},
		{[]tar.Header{link("here", "."), link("l", "here/..")}, "outside the bundle"},
		{[]tar.Header{link("here", "."), link("here/l", "..")}, "a path leads through"},
		{[]tar.Header{link("a/l", ".."), {Name: "hard", Typeflag: tar.TypeLink, Linkname: "a/l"}}, "not a directory, a file or a link to one"},
		{[]tar.Header{{Name: "pipe", Typeflag: tar.TypeFifo}}, "not a directory, a file or a link to one"},
		{[]tar.Header{{Name: "a"}, {Name: "./a"}}, "twice"},
		{[]tar.Header{{Name: "a", Size: MaxBytes + 1}}, "over the limit"},
		{[]tar.Header{{Name: "a", Size: 1}}, "ends within"},
		{nil, "is empty"},
	} {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for _, header := range c.entries {
			must(t, out.WriteHeader(&header))
		}
		if fault, ok := errors.AsType[Fault](Normalize(io.Discard, &archive)); !ok || !strings.Contains(fault.Error(), c.want) {
			t.Errorf("%+v: got %v, want %s", c.entries, fault.error, c.want)
		}
	}
	dir := folderOf(t, "", "a")
	must(t, os.Symlink("../outside", filepath.Join(dir, "link")))
	if _, err := Scan(dir); err == nil || !strings.Contains(err.Error(), "outside the bundle") {
		t.Error("a folder's link may leave it:", err)
	}
}
