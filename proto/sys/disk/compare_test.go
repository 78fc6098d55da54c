package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestSameTree(t *testing.T) {
	for name, c := range map[string]struct {
		change func(in func(string) string) error
		same   bool
	}{
		"a time": {func(in func(string) string) error {
			return os.Chtimes(in("dir/file"), time.Unix(1, 0), time.Unix(1, 0))
		}, true},
		"a pipe":                 {func(in func(string) string) error { return syscall.Mkfifo(in("pipe"), 0o600) }, true},
		"other bytes, same size": {func(in func(string) string) error { return os.WriteFile(in("dir/file"), []byte("two"), 0o600) }, false},
		"a mode":                 {func(in func(string) string) error { return os.Chmod(in("dir/file"), 0o700) }, false},
		"a name":                 {func(in func(string) string) error { return os.Rename(in("dir/file"), in("dir/other")) }, false},
		"an empty directory":     {func(in func(string) string) error { return os.Mkdir(in("empty"), 0o700) }, false},
		"a link's target": {func(in func(string) string) error {
			return errors.Join(os.Remove(in("link")), os.Symlink("x", in("link")))
		}, false},
	} {
		a, b := t.TempDir(), t.TempDir()
		var err error
		for _, root := range []string{a, b} {
			err = errors.Join(err, os.Mkdir(root+"/dir", 0o700), os.WriteFile(root+"/dir/file", []byte("one"), 0o600), os.Symlink("dir", root+"/link"))
		}
		if err = errors.Join(err, c.change(func(name string) string { return filepath.Join(b, name) })); err != nil {
			t.Fatal(err)
		}
		if same, err := SameTree(t.Context(), a, b); same != c.same || err != nil {
			t.Errorf("with %s: got %t, %v", name, same, err)
		}
	}
}
