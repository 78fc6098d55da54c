package filetree_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/roost/roost/proto/sys/filetree"
	"github.com/roost/roost/proto/sys/safetar/tartest"
)

func archive(t *testing.T, entries string) []byte {
	t.Helper()
	return tartest.Of(t, entries, nil).Bytes()
}

// listing has files and links in the words of archive.
func listing(t *testing.T, dir string) string {
	t.Helper()
	var entries []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(filepath.Join(dir, name)); notLink == nil {
			entries = append(entries, name+"->"+target)
		} else if text, notFile := os.ReadFile(filepath.Join(dir, name)); notFile == nil {
			entries = append(entries, name+"="+string(text))
		} else if strings.Contains(entry.Name(), ".roost") {
			entries = append(entries, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(entries, " ")
}

func TestAFolderArrivesWholeAndInsideOrNotAtAll(t *testing.T) {
	const before = "in/dir/old=1 in/door->../outside in/trap->../outside/secret outside/secret=s"
	for entries, want := range map[string]string{
		"./ ./dir/new=2 a/b/c=3 a/l->../dir h=>a/b/c": "in/a/b/c=3 in/a/l->../dir in/dir/new=2 in/dir/old=1 in/door->../outside in/h=3 in/trap->../outside/secret outside/secret=s",
		"trap=x":                          "in/dir/old=1 in/door->../outside in/trap=x outside/secret=s",
		"a=1 door/secret=x":               "which a folder cannot replace",
		"a=1 dir=x":                       "which a file cannot replace",
		"a=1 ../outside/secret=x":         `must not have ".."`,
		"/tmp/x=1":                        "must be relative",
		"l->/usr/bin/python3 m->../..":    "in/dir/old=1 in/door->../outside in/l->/usr/bin/python3 in/m->../.. in/trap->../outside/secret outside/secret=s",
		"l->../../../outside l/secret=x":  "file exists",
		"l->../../../outside l/":          "file exists",
		"l->../../../outside/secret l=x":  "file exists",
		"l->../../../outside h=>l/secret": "hard link to no file",
		"dir->../outside":                 "which a file cannot replace",
		"l->":                             "without a target",
		"a->. a/l->..":                    "file exists",
		"a/l->.. h=>a/l":                  "hard link to no file",
		"h=>../../outside/secret":         "hard link to no file",
		"p|":                              "is not a file",
		"a=123456 b=123456":               "more than 10 bytes, which is the test's",
		strings.Repeat("d/", 200):         "deeper than 100",
		"a=1 broken-off-in-middle":        "broke off",
	} {
		top := t.TempDir()
		in := filepath.Join(top, "in")
		err := errors.Join(os.MkdirAll(in+"/dir", 0o700), os.Mkdir(top+"/outside", 0o700), os.WriteFile(in+"/dir/old", []byte("1"), 0o600),
			os.WriteFile(top+"/outside/secret", []byte("s"), 0o600), os.Symlink("../outside", in+"/door"), os.Symlink("../outside/secret", in+"/trap"))
		if err != nil {
			t.Fatal(err)
		}
		var from io.Reader = bytes.NewReader(archive(t, entries))
		if want == "broke off" {
			from = io.MultiReader(io.LimitReader(from, 1024), iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		_, err = filetree.Destination{Dir: in, Scratch: top, Limit: filetree.Limit{Bytes: 10, Origin: "the test's"}}.Receive(from, fs.ModeDir)
		got := listing(t, top)
		if err == nil && got != want || err != nil && (got != before || !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), top)) {
			t.Errorf("%.40s: got %v and %s, want %s", entries, err, got, want)
		}
	}
}
