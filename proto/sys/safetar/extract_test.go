package safetar_test

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/safetar"
	"github.com/roost/roost/proto/sys/safetar/tartest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listing describes a directory in the words of tartest.Of.
func listing(t *testing.T, dir string) string {
	t.Helper()
	var entries []string
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir)+1:]
		switch {
		case entry.IsDir():
			name += "/"
		case entry.Type().IsRegular():
			text, _ := os.ReadFile(path)
			name += "=" + string(text)
		default:
			target, _ := os.Readlink(path)
			name += "->" + target
		}
		entries = append(entries, name)
		return nil
	}))
	return strings.Join(entries, " ")
}

// newRoot returns an empty root. Beside it is outside/secret, which must be unchanged when the test ends.
func newRoot(t *testing.T) *os.Root {
	t.Helper()
	top := t.TempDir()
	must(t, errors.Join(os.Mkdir(top+"/root", 0o755), os.Mkdir(top+"/outside", 0o755), os.WriteFile(top+"/outside/secret", []byte("s"), 0o600)))
	root, err := os.OpenRoot(top + "/root")
	must(t, err)
	before := attributes(t, top+"/outside") + attributes(t, top+"/outside/secret")
	t.Cleanup(func() {
		after := attributes(t, top+"/outside") + attributes(t, top+"/outside/secret")
		must(t, errors.Join(root.Close(), disk.RemoveAll(root.Name())))
		if got := listing(t, top); got != "outside/ outside/secret=s" || after != before {
			t.Errorf("outside the root there is %q with %s, which was %s", got, after, before)
		}
	})
	return root
}

func statOf(t *testing.T, path string) (fs.FileInfo, *syscall.Stat_t) {
	t.Helper()
	info, err := os.Lstat(path)
	must(t, err)
	stat, _ := info.Sys().(*syscall.Stat_t)
	return info, stat
}

func attributes(t *testing.T, path string) string {
	t.Helper()
	info, stat := statOf(t, path)
	return fmt.Sprint(info.Mode(), info.ModTime(), stat.Uid, stat.Nlink)
}

func TestLayouts(t *testing.T) {
	const refused = "refused"
	for _, c := range []struct{ entries, listed, implied, layer string }{
		{"./ d/ d/f=1 h=>d/f l->d p|", "d/ d/f=1 h=1 l->d", "d/ d/f=1 h=1 l->d", "d/ d/f=1 h=1 l->d"},
		{"a/b/f=1", refused, "a/ a/b/ a/b/f=1", "a/ a/b/ a/b/f=1"},
		{"d/ d/f=1 d/", refused, "d/ d/f=1", "d/ d/f=1"},
		{"f=1 f=2", refused, refused, "f=2"},
		{"d/ d/old=1 d=2 d/ d/new=3", refused, refused, "d/ d/new=3"},
		{"d/ l->d l/f=1", refused, refused, "d/ d/f=1 l->d"},
		{"f=1 f/g=2", refused, refused, refused},
		{".=1", refused, refused, ""},
		{"../outside/secret=x", refused, refused, "outside/ outside/secret=x"},
		{"../", refused, refused, ""},
		{"l->../outside l/secret=x", refused, refused, "l->../outside outside/ outside/secret=x"},
		{"l->../outside l/", refused, refused, "l/"},
		{"l->../outside/secret l=x", refused, refused, "l=x"},
		{"l->../outside/secret", "l->../outside/secret", "l->../outside/secret", "l->../outside/secret"},
		{"h=>../outside/secret", refused, refused, refused},
		{"l->../outside h=>l/secret", refused, refused, refused},
		{"l->l l/f=1", refused, refused, refused},
		{".wh.f=1", ".wh.f=1", ".wh.f=1", ""},
	} {
		for layout, want := range map[safetar.Layout]string{safetar.Listed: c.listed, safetar.Implied: c.implied, safetar.Layer: c.layer} {
			t.Run(fmt.Sprint(layout, " ", c.entries), func(t *testing.T) {
				root := newRoot(t)
				policy := safetar.Policy{Layout: layout, KeepOwners: true, KeepModes: true, KeepTimes: true}
				err := safetar.Extract(t.Context(), tartest.Of(t, c.entries, func(h *tar.Header) { h.Uid = 7 }), root, policy)
				got := listing(t, root.Name())
				if _, onEntry := errors.AsType[*safetar.EntryError](err); onEntry {
					got = refused
				}
				if got != want {
					t.Errorf("got %q and %v, want %q", got, err, want)
				}
			})
		}
	}
}

func TestAnAbsolutePathNamesNothingOfTheHost(t *testing.T) {
	for _, layout := range []safetar.Layout{safetar.Listed, safetar.Implied, safetar.Layer} {
		root := newRoot(t)
		secret := filepath.Join(root.Name(), "../outside/secret")
		err := safetar.Extract(t.Context(), tartest.Of(t, secret+"=x", nil), root, safetar.Policy{Layout: layout})
		inside, _ := root.ReadFile(secret[1:])
		if layout == safetar.Layer && string(inside) != "x" || layout != safetar.Layer && !errors.Is(err, safetar.ErrEscapes) {
			t.Errorf("layout %d: got %q and %v", layout, inside, err)
		}
	}
}

func TestWhiteoutsDeleteOnlyFromOlderLayers(t *testing.T) {
	for _, c := range []struct{ older, newer, want string }{
		{"a=1 d/b=2", ".wh.d=", "a=1"},
		{"d/old=1 d/sub/old=1", "d/sub/new=2 d/.wh..wh..opq=", "d/ d/sub/ d/sub/new=2"},
		{"a=1 b=1", "b=2 .wh..wh..opq=", "b=2"},
		{"d/old=1", "d/old=2 .wh.d= d/new=3", "d/ d/new=3 d/old=2"},
		{"d/old=1", ".wh.d= d/new=2", "d/ d/new=2"},
		{"a=1", ".wh.= .wh..= .wh...= missing/.wh.a=", "a=1"},
		{"l->../outside", "l/.wh.secret= l/.wh..wh..opq= ../outside/.wh.secret=", "l->../outside"},
		{"l->../outside", ".wh.l=", ""},
	} {
		root := newRoot(t)
		for _, entries := range []string{c.older, c.newer} {
			must(t, safetar.Extract(t.Context(), tartest.Of(t, entries, nil), root, safetar.Policy{Layout: safetar.Layer}))
		}
		if got := listing(t, root.Name()); got != c.want {
			t.Errorf("%q over %q gives %q, want %q", c.newer, c.older, got, c.want)
		}
	}
}

func TestALayerDeletesReadOnlyDirectories(t *testing.T) {
	root := newRoot(t)
	must(t, errors.Join(root.MkdirAll("d/e/f", 0o755), root.Chmod("d/e", 0o555), root.Chmod("d", 0o555)))
	must(t, safetar.Extract(t.Context(), tartest.Of(t, ".wh.d=", nil), root, safetar.Policy{Layout: safetar.Layer}))
	if got := listing(t, root.Name()); got != "" {
		t.Errorf("%q is left", got)
	}
}

func TestALayerFillsADirectoryThatItsOwnerMayNotList(t *testing.T) {
	root := newRoot(t)
	from := tartest.Of(t, "d/ d/f=1", func(h *tar.Header) { h.Mode = 0o311 })
	must(t, safetar.Extract(t.Context(), from, root, safetar.Policy{Layout: safetar.Layer, KeepModes: true}))
	if info, _ := statOf(t, root.Name()+"/d/f"); info.Size() != 1 {
		t.Errorf("the file has %d bytes", info.Size())
	}
}

func TestAttributesAreKeptOnlyIfAsked(t *testing.T) {
	then, self := time.Unix(1_000_000, 0), os.Geteuid()
	inStream, given := self, self
	if self == 0 {
		inStream, given = 7, 9
	}
	for _, c := range []struct {
		policy    safetar.Policy
		dir, file fs.FileMode
		user      int
	}{
		{safetar.Policy{}, 0o750, 0o550, self},
		{safetar.Policy{Layout: safetar.Implied, Owner: &safetar.Owner{User: given, Group: os.Getegid()}}, 0o750, 0o550, given},
		{safetar.Policy{KeepOwners: true, KeepModes: true, KeepTimes: true}, fs.ModeSetuid | 0o550, fs.ModeSetuid | 0o550, inStream},
	} {
		root := newRoot(t)
		from := tartest.Of(t, "d/ d/f=1 d/l->../../outside/secret", func(h *tar.Header) { h.Mode, h.Uid, h.ModTime = 0o4550, 7, then })
		must(t, safetar.Extract(t.Context(), from, root, c.policy))
		for name, mode := range map[string]fs.FileMode{"d": fs.ModeDir | c.dir, "d/f": c.file, "d/l": 0} {
			info, stat := statOf(t, filepath.Join(root.Name(), name))
			if mode != 0 && info.Mode() != mode || int(stat.Uid) != c.user || info.ModTime().Equal(then) != c.policy.KeepTimes {
				t.Errorf("under %+v, %s has mode %v, user %d and time %v", c.policy, name, info.Mode(), stat.Uid, info.ModTime())
			}
		}
	}
}

func TestBoundsAndRefusals(t *testing.T) {
	errRefused := errors.New("refused")
	refuse := func(name string) func(*tar.Header) error {
		return func(header *tar.Header) error {
			if header.Name == name {
				return errRefused
			}
			return nil
		}
	}
	for _, c := range []struct {
		policy  safetar.Policy
		entries string
		want    error
		left    string
	}{
		{safetar.Policy{Layout: safetar.Implied, MaxNames: 2}, "a/b/f=1", nil, "a/ a/b/ a/b/f=1"},
		{safetar.Policy{Layout: safetar.Implied, MaxNames: 2}, "a/b/c/f=1", safetar.ErrTooManyNames, "a/ a/b/"},
		{safetar.Policy{Layout: safetar.Layer, MaxNames: 2}, "a/f=1 g=2", safetar.ErrTooManyNames, "a/ a/f=1"},
		{safetar.Policy{Layout: safetar.Layer}, strings.Repeat("d/", 2100) + "f=1", syscall.ENAMETOOLONG, ""},
		{safetar.Policy{Layout: safetar.Implied, Admit: refuse("d/b")}, "a=1 d/b=2", errRefused, "a=1"},
		{safetar.Policy{Layout: safetar.Layer, Admit: refuse("d")}, "a=1 d/b=2", errRefused, "a=1"},
		{safetar.Policy{HardLinksToFilesOnly: true}, "l->x h=>l", safetar.ErrHardLink, "l->x"},
	} {
		root := newRoot(t)
		err := safetar.Extract(t.Context(), tartest.Of(t, c.entries, nil), root, c.policy)
		if left := listing(t, root.Name()); !errors.Is(err, c.want) || left != c.left {
			t.Errorf("%.40s: got %.200v and %q, want %v and %q", c.entries, err, left, c.want, c.left)
		}
	}
}

func TestAStreamThatIsCutShortFails(t *testing.T) {
	from := io.LimitReader(tartest.Of(t, "f=content", nil), 512+3)
	if err := safetar.Extract(t.Context(), from, newRoot(t), safetar.Policy{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatal(err)
	}
}

func TestExtractionEndsWithItsContextWithinAFile(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	root := newRoot(t)
	err := safetar.Extract(ctx, tartest.Of(t, "f=content", nil), root, safetar.Policy{Admit: func(*tar.Header) error { cancel(); return nil }})
	if left := listing(t, root.Name()); !errors.Is(err, context.Canceled) || left != "f=" {
		t.Fatalf("got %v and %q", err, left)
	}
}
