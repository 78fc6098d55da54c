package snapshots

import (
	"container/list"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
)

// Cache keeps the snapshots that a worker has used last, by area and digest: a DATA one as its
// archive, and a FULL one as a checkpoint. It only saves downloads and unpacking,
// so it syncs nothing, and no fault of its own is an error.
type Cache struct {
	dir      string
	maxBytes int64

	mu      sync.Mutex
	bytes   int64
	recent  list.List // of cached, oldest first
	entries map[string]*list.Element
}

type cached struct {
	name  string
	bytes int64
}

// blockBytes is about the least that a file takes.
const blockBytes = 4096

// OpenCache takes over what an earlier worker left in the directory.
func OpenCache(dir string, maxBytes int64) (*Cache, error) {
	c := &Cache{dir: dir, maxBytes: maxBytes, entries: map[string]*list.Element{}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !strings.HasSuffix(entry.Name(), partial) {
			files = append(files, info)
		} else {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		bytes := file.Size()
		if file.IsDir() {
			bytes = disk.Usage(filepath.Join(dir, file.Name()))
		}
		c.note(file.Name(), bytes)
	}
	return c, err
}

func nameOf(snapshot *v1.SnapshotSpec) string {
	return filepath.Base(snapshot.CacheKey())
}

// Open returns nil if the cache does not have the archive.
func (c *Cache) Open(snapshot *v1.SnapshotSpec) *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[nameOf(snapshot)]
	if entry == nil {
		return nil
	}
	c.recent.MoveToBack(entry)
	file, _ := os.Open(filepath.Join(c.dir, nameOf(snapshot)))
	return file
}

// Link makes a checkpoint, unless the cache does not have it.
func (c *Cache) Link(snapshot *v1.SnapshotSpec, into Checkpoint) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[nameOf(snapshot)]
	if entry == nil {
		return false
	}
	c.recent.MoveToBack(entry)
	_, err := Checkpoint(filepath.Join(c.dir, nameOf(snapshot))).linkTo(into)
	return err == nil
}

// KeepCheckpoint puts one into the cache, and leaves it where it is too.
func (c *Cache) KeepCheckpoint(snapshot *v1.SnapshotSpec, from Checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[nameOf(snapshot)] != nil {
		return
	}
	kept := filepath.Join(c.dir, nameOf(snapshot))
	if bytes, err := from.linkTo(Checkpoint(kept)); err != nil || bytes > c.maxBytes {
		_ = os.RemoveAll(kept)
	} else {
		c.note(nameOf(snapshot), bytes)
	}
}

// Drop removes a snapshot.
func (c *Cache) Drop(snapshot *v1.SnapshotSpec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.entries[nameOf(snapshot)]; entry != nil {
		c.remove(entry)
	}
}

// Keys returns the cache keys of all that it has.
func (c *Cache) Keys() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.entries))
}

// DropKeys removes the snapshots with some cache keys.
func (c *Cache) DropKeys(keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		if entry := c.entries[key]; entry != nil {
			c.remove(entry)
		}
	}
}

// DropOldest removes the snapshot that was used longest ago, and reports whether there was one.
func (c *Cache) DropOldest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := c.recent.Front()
	if oldest != nil {
		c.remove(oldest)
	}
	return oldest != nil
}

func areaOf(name string) string {
	area, _, _ := strings.Cut(name, ".")
	return area
}

// note needs c.mu, once the cache is shared.
func (c *Cache) note(name string, bytes int64) {
	if c.entries[name] == nil {
		bytes = max(bytes, blockBytes)
		c.entries[name], c.bytes = c.recent.PushBack(cached{name, bytes}), c.bytes+bytes
	}
	for c.recent.MoveToBack(c.entries[name]); c.bytes > c.maxBytes; {
		c.remove(c.recent.Front())
	}
}

// remove needs c.mu.
func (c *Cache) remove(entry *list.Element) {
	file, _ := c.recent.Remove(entry).(cached)
	delete(c.entries, file.name)
	c.bytes -= file.bytes
	_ = os.RemoveAll(filepath.Join(c.dir, file.name))
}

// Draft is an archive on its way into the cache.
type Draft struct {
	cache *Cache
	// file is nil once the draft has failed or ended.
	file  *os.File
	bytes int64
}

// NewDraft returns a draft that the caller must discard, also after Keep. That of a FULL snapshot or a bundle keeps nothing.
func (c *Cache) NewDraft(scope v1.SnapshotSpec_Scope) *Draft {
	if scope == v1.SnapshotSpec_FULL || scope == v1.SnapshotSpec_CODE {
		return &Draft{cache: c}
	}
	file, _ := os.CreateTemp(c.dir, "*"+partial)
	return &Draft{cache: c, file: file}
}

// Write never fails: a draft that is too large, or does not fit the disk, is dropped.
func (d *Draft) Write(data []byte) (int, error) {
	if d.bytes += int64(len(data)); d.bytes > d.cache.maxBytes {
		d.Discard()
	} else if _, err := d.file.Write(data); err != nil {
		d.Discard()
	}
	return len(data), nil
}

// Keep puts the draft into the cache.
func (d *Draft) Keep(snapshot *v1.SnapshotSpec) {
	c := d.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.file != nil && errors.Join(d.file.Close(), os.Rename(d.file.Name(), filepath.Join(c.dir, nameOf(snapshot)))) == nil {
		d.file = nil
		c.note(nameOf(snapshot), d.bytes)
	}
}

// Discard removes a draft that was not kept.
func (d *Draft) Discard() {
	if d.file != nil {
		_, _ = d.file.Close(), os.Remove(d.file.Name())
		d.file = nil
	}
}
