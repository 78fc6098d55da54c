package snapshots

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func named(name string) *v1.SnapshotSpec {
	return &v1.SnapshotSpec{Area: "area", Content: &v1.SnapshotContent{Digest: "sha256:" + name}}
}

func open(t *testing.T, dir string, blocks int64) *Cache {
	t.Helper()
	c, err := OpenCache(dir, blocks*blockBytes)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func keep(c *Cache, name string, blocks int) {
	pending := c.NewPendingArchive(v1.SnapshotSpec_DATA)
	defer pending.Discard()
	_, _ = io.WriteString(pending, strings.Repeat(name, blocks*blockBytes))
	pending.Keep(named(name))
}

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		names = append(names, strings.TrimPrefix(entry.Name(), "area.sha256-"))
	}
	return names
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, 2)
	keep(c, "a", 1)
	keep(c, "b", 1)
	file := c.Open(named("a"))
	defer func() { _ = file.Close() }()
	if data, err := io.ReadAll(file); string(data) != strings.Repeat("a", blockBytes) {
		t.Fatalf("read %d bytes, %v", len(data), err)
	}

	keep(c, "c", 1)
	keep(c, "d", 3) // larger than the cache, so it pushes nothing out
	if names := strings.Join(filesIn(t, dir), " "); names != "a c" || c.Open(named("b")) != nil {
		t.Fatalf("the cache holds %s, want a c", names)
	}
}

func TestAReopenedCacheKeepsItsNewBoundAndNoTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, 4)
	for _, name := range []string{"a", "b", "c"} {
		keep(c, name, 1)
	}
	t.Cleanup(c.NewPendingArchive(v1.SnapshotSpec_DATA).Discard)

	for _, step := range []struct {
		blocks int64
		files  int
	}{{4, 3}, {1, 1}, {0, 0}} {
		open(t, dir, step.blocks)
		if names := filesIn(t, dir); len(names) != step.files {
			t.Fatalf("%d blocks hold %v, want %d files", step.blocks, names, step.files)
		}
	}
}

func TestTheCacheServesWhileItDeletes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, slowDisk := t.TempDir(), make(chan struct{})
		c := open(t, dir, 2)
		keep(c, "a", 1)
		c.removeAll = func(path string) error {
			if !c.mu.TryLock() {
				t.Errorf("%s is deleted under the lock", path)
				return nil
			}
			c.mu.Unlock()
			<-slowDisk
			return os.RemoveAll(path)
		}
		go c.Drop(named("a"))
		synctest.Wait()

		// The disk's space is not free yet, so the empty cache must not say that it has no more to give.
		freed := make(chan bool, 1)
		go func() { freed <- c.DropOldest() }()
		synctest.Wait()
		if len(freed) > 0 {
			t.Error("DropOldest did not wait for the deletion")
		}

		keep(c, "a", 1)
		close(slowDisk)
		synctest.Wait()
		if names := strings.Join(filesIn(t, dir), " "); names != "a" || !<-freed {
			t.Errorf("the cache holds %q, want the new a and space freed", names)
		}
	})
}

func TestASnapshotThatIsKeptAgainCountsOnce(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, 2)
	for _, name := range []string{"a", "b", "b"} {
		keep(c, name, 1)
	}
	if names := strings.Join(filesIn(t, dir), " "); names != "a b" {
		t.Fatalf("the cache holds %s, want a b", names)
	}
}
