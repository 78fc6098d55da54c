package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := errors.Join(CreateFile(path, []byte("first")), WriteFile(path, []byte("second"))); err != nil {
		t.Fatal(err)
	}
	broken := errors.New("broken")
	err := WriteAtomic(path, func(to io.Writer) error {
		_, _ = io.WriteString(to, "half")
		return broken
	})
	if !errors.Is(err, broken) {
		t.Errorf("a failed write gives %v", err)
	}
	if err := CreateFile(path, []byte("third")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating it again gives %v", err)
	}
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if string(content) != "second" || len(entries) != 1 {
		t.Errorf("the file holds %q, and its folder %v", content, entries)
	}
}
