package safetar_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/roost/roost/proto/sys/safetar"
	"github.com/roost/roost/proto/sys/safetar/tartest"
)

func treeOf(t *testing.T, entries string) *os.Root {
	t.Helper()
	root := newRoot(t)
	must(t, safetar.Extract(t.Context(), tartest.Of(t, entries, nil), root, safetar.Policy{Layout: safetar.Implied}))
	return root
}

// walk describes what it visits in the words of tartest.Of. Meanwhile, if set, is called before each entry is read.
func walk(t *testing.T, root *os.Root, policy safetar.WalkPolicy, meanwhile func(name string)) (string, error) {
	t.Helper()
	var seen []string
	err := safetar.Walk(t.Context(), root, policy, func(entry safetar.Entry) error {
		if meanwhile != nil {
			meanwhile(entry.Name)
		}
		switch {
		case entry.Special():
			seen = append(seen, entry.Name+"|")
		case entry.Info.IsDir():
			seen = append(seen, entry.Name+"/")
		case !entry.Info.Mode().IsRegular():
			seen = append(seen, entry.Name+"->"+entry.Header().Linkname)
		default:
			return entry.Read(func(file *os.File, _ int64) error {
				text, err := io.ReadAll(file)
				seen = append(seen, entry.Name+"="+string(text))
				return err
			})
		}
		return nil
	})
	return strings.Join(seen, " "), err
}

func TestAWalkIsInOrderAndFollowsNoLink(t *testing.T) {
	root := treeOf(t, "z=1 a.b=2 a/c=3 l->../outside skipped/f=4")
	must(t, syscall.Mkfifo(root.Name()+"/p", 0o600))
	got, err := walk(t, root, safetar.WalkPolicy{Skip: func(name string, isDir bool) bool { return isDir && name == "skipped" }}, nil)
	if want := "./ a/ a/c=3 a.b=2 l->../outside p| z=1"; got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAWalkIsBounded(t *testing.T) {
	root := treeOf(t, "a=1 d/b=2 d/c=3 d/e=4")
	for limit, want := range map[int]error{1: safetar.ErrTooManyNames, 4: safetar.ErrTooManyNames, 5: nil} {
		if _, err := walk(t, root, safetar.WalkPolicy{MaxNames: limit}, nil); !errors.Is(err, want) {
			t.Errorf("with at most %d names: got %v, want %v", limit, err, want)
		}
	}
}

func TestOnlyALiveWalkLeavesOutWhatIsRemoved(t *testing.T) {
	for _, live := range []bool{true, false} {
		root := treeOf(t, "d/a=1 d/b=2 d/c=3 d/e=4")
		got, err := walk(t, root, safetar.WalkPolicy{Live: live}, func(name string) {
			switch name {
			case "d/a":
				must(t, root.Remove("d/b"))
			case "d/c":
				must(t, errors.Join(root.Remove(name), syscall.Mkfifo(root.Name()+"/"+name, 0o600)))
			}
		})
		onPath, _ := errors.AsType[*fs.PathError](err)
		if live && (err != nil || got != "./ d/ d/a=1 d/e=4") || !live && (onPath == nil || onPath.Path != "d/b") {
			t.Errorf("live %v: got %q and %v", live, got, err)
		}
	}
}

func TestALinkThatReplacesAnEntryDoesNotLeadOut(t *testing.T) {
	for replaced, target := range map[string]string{"d": "../outside", "f": "../outside/secret"} {
		root := treeOf(t, "d/a=1 f=2")
		got, err := walk(t, root, safetar.WalkPolicy{Live: true}, func(name string) {
			if name == replaced {
				must(t, errors.Join(root.RemoveAll(name), root.Symlink(target, name)))
			}
		})
		if err == nil || strings.Contains(got, "=s") {
			t.Errorf("%s: got %q and %v", replaced, got, err)
		}
	}
}

func TestUnlockedEntriesGetTheirModesBack(t *testing.T) {
	root := treeOf(t, "d/f=1")
	must(t, errors.Join(root.Chmod("d/f", 0o200), root.Chmod("d", 0)))
	got, err := walk(t, root, safetar.WalkPolicy{Unlock: true}, nil)
	must(t, err)
	dir, _ := statOf(t, root.Name()+"/d")
	must(t, root.Chmod("d", 0o700))
	file, _ := statOf(t, root.Name()+"/d/f")
	if got != "./ d/ d/f=1" || dir.Mode().Perm() != 0 || file.Mode() != 0o200 {
		t.Errorf("got %q, and then the modes %v and %v", got, dir.Mode(), file.Mode())
	}
}

func TestAPipeThatReplacesADirectoryDoesNotBlockTheWalk(t *testing.T) {
	root := treeOf(t, "d/a=1")
	_, err := walk(t, root, safetar.WalkPolicy{Live: true}, func(name string) {
		if name == "d" {
			must(t, errors.Join(root.RemoveAll(name), syscall.Mkfifo(filepath.Join(root.Name(), name), 0o600)))
		}
	})
	if !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("the walk ended with %v", err)
	}
}
