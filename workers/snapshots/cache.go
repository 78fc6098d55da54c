package snapshots

import (
	"container/list"
	"crypto/rand"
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

// Cache keeps the snapshots that a worker has used last, by tenant and digest: a DATA one as its
// archive, and a FULL one as a checkpoint. It only saves downloads and unpacking. So it syncs
// nothing, and when its own disk operations fail, the snapshot is simply not cached.
type Cache struct {
	dir      string
	maxBytes int64
	// removeAll is os.RemoveAll, except in tests.
	removeAll func(path string) error

	mu      sync.Mutex
	bytes   int64
	recent  list.List // of cached, oldest first
	entries map[string]*list.Element
	// trash has the paths that the holder of mu has discarded, and deletes in unlock.
	trash []string
	// deleting counts the callers that are deleting their trash, and deleted tells when one is done.
	deleting int
	deleted  sync.Cond
}

type cached struct {
	name  string
	bytes int64
}

// blockBytes is about the least that a file takes.
const blockBytes = 4096

// OpenCache takes over what an earlier worker left in the directory.
func OpenCache(dir string, maxBytes int64) (*Cache, error) {
	c := &Cache{dir: dir, maxBytes: maxBytes, removeAll: os.RemoveAll, entries: map[string]*list.Element{}}
	c.deleted.L = &c.mu
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !strings.HasSuffix(entry.Name(), tempSuffix) {
			files = append(files, info)
		} else {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	c.mu.Lock()
	defer c.unlock()
	for _, file := range files {
		bytes := file.Size()
		if file.IsDir() {
			bytes = disk.Usage(filepath.Join(dir, file.Name()))
		}
		c.add(file.Name(), bytes)
	}
	return c, err
}

// unlock releases c.mu, and then deletes what was discarded under it. Deleting a large checkpoint is slow,
// and wakes must not wait for that. The caller does wait, so the space is free when it goes on.
func (c *Cache) unlock() {
	trash := c.trash
	if len(trash) == 0 {
		c.mu.Unlock()
		return
	}
	c.trash = nil
	c.deleting++
	c.mu.Unlock()
	for _, path := range trash {
		_ = c.removeAll(path) // or else at the next start
	}
	c.mu.Lock()
	c.deleting--
	c.mu.Unlock()
	c.deleted.Broadcast()
}

// discard frees a name at once, and leaves the deletion to unlock. It needs c.mu.
func (c *Cache) discard(name string) {
	path, aside := filepath.Join(c.dir, name), filepath.Join(c.dir, rand.Text()+tempSuffix)
	if os.Rename(path, aside) != nil {
		_ = c.removeAll(path) // a full disk may have no space for the new name
		return
	}
	c.trash = append(c.trash, aside)
}

func nameOf(snapshot *v1.SnapshotSpec) string {
	return filepath.Base(snapshot.CacheKey())
}

// Open returns nil if the cache does not have the archive.
func (c *Cache) Open(snapshot *v1.SnapshotSpec) *os.File {
	c.mu.Lock()
	defer c.unlock()
	entry := c.entries[nameOf(snapshot)]
	if entry == nil {
		return nil
	}
	c.recent.MoveToBack(entry)
	file, _ := os.Open(filepath.Join(c.dir, nameOf(snapshot)))
	return file
}

// Link makes a checkpoint out of hard links to a cached one, and reports whether it could.
func (c *Cache) Link(snapshot *v1.SnapshotSpec, into Checkpoint) bool {
	c.mu.Lock()
	defer c.unlock()
	entry := c.entries[nameOf(snapshot)]
	if entry == nil {
		return false
	}
	c.recent.MoveToBack(entry)
	_, err := Checkpoint(filepath.Join(c.dir, nameOf(snapshot))).linkTo(into)
	return err == nil
}

// KeepCheckpoint links a checkpoint into the cache, and leaves it where it is too.
func (c *Cache) KeepCheckpoint(snapshot *v1.SnapshotSpec, from Checkpoint) {
	c.mu.Lock()
	defer c.unlock()
	if c.entries[nameOf(snapshot)] != nil {
		return
	}
	kept := filepath.Join(c.dir, nameOf(snapshot))
	if bytes, err := from.linkTo(Checkpoint(kept)); err != nil || bytes > c.maxBytes {
		c.discard(nameOf(snapshot))
	} else {
		c.add(nameOf(snapshot), bytes)
	}
}

// Drop removes a snapshot.
func (c *Cache) Drop(snapshot *v1.SnapshotSpec) {
	c.mu.Lock()
	defer c.unlock()
	if entry := c.entries[nameOf(snapshot)]; entry != nil {
		c.remove(entry)
	}
}

// Keys returns the cache keys of all its snapshots.
func (c *Cache) Keys() []string {
	c.mu.Lock()
	defer c.unlock()
	return slices.Collect(maps.Keys(c.entries))
}

// DropKeys removes the snapshots with some cache keys.
func (c *Cache) DropKeys(keys []string) {
	c.mu.Lock()
	defer c.unlock()
	for _, key := range keys {
		if entry := c.entries[key]; entry != nil {
			c.remove(entry)
		}
	}
}

// DropOldest frees disk space by removing the snapshot that was used longest ago. It reports false only if
// the cache has no more to give, so an empty cache first waits for the deletions that are under way.
func (c *Cache) DropOldest() bool {
	c.mu.Lock()
	defer c.unlock()
	waited := false
	for c.recent.Len() == 0 && c.deleting > 0 {
		c.deleted.Wait()
		waited = true
	}
	if !waited && c.recent.Len() > 0 {
		c.remove(c.recent.Front())
		return true
	}
	return waited
}

// add records an entry as the newest, and removes the oldest ones that no longer fit. It needs c.mu.
func (c *Cache) add(name string, bytes int64) {
	bytes = max(bytes, blockBytes)
	c.entries[name] = c.recent.PushBack(cached{name, bytes})
	c.bytes += bytes
	for c.bytes > c.maxBytes {
		c.remove(c.recent.Front())
	}
}

// remove needs c.mu.
func (c *Cache) remove(entry *list.Element) {
	file, _ := c.recent.Remove(entry).(cached)
	delete(c.entries, file.name)
	c.bytes -= file.bytes
	c.discard(file.name)
}

// PendingArchive is an archive that is being written to a temporary file of the cache.
type PendingArchive struct {
	cache *Cache
	// file is nil once the write has failed or ended.
	file  *os.File
	bytes int64
}

// NewPendingArchive returns a writer that the caller must discard, also after Keep. For a FULL snapshot or a bundle
// it keeps nothing, since those are cached unpacked.
func (c *Cache) NewPendingArchive(scope v1.SnapshotSpec_Scope) *PendingArchive {
	if scope == v1.SnapshotSpec_FULL || scope == v1.SnapshotSpec_CODE {
		return &PendingArchive{cache: c}
	}
	file, _ := os.CreateTemp(c.dir, "*"+tempSuffix)
	return &PendingArchive{cache: c, file: file}
}

// Write never fails: an archive that is too large, or does not fit the disk, is dropped.
func (d *PendingArchive) Write(data []byte) (int, error) {
	d.bytes += int64(len(data))
	if d.bytes > d.cache.maxBytes {
		d.Discard()
	} else if _, err := d.file.Write(data); err != nil {
		d.Discard()
	}
	return len(data), nil
}

// Keep puts the archive into the cache.
func (d *PendingArchive) Keep(snapshot *v1.SnapshotSpec) {
	if d.file == nil || d.file.Close() != nil {
		return
	}
	c, name := d.cache, nameOf(snapshot)
	c.mu.Lock()
	defer c.unlock()
	if old := c.entries[name]; old != nil {
		c.remove(old)
	}
	if os.Rename(d.file.Name(), filepath.Join(c.dir, name)) == nil {
		d.file = nil
		c.add(name, d.bytes)
	}
}

// Discard removes an archive that was not kept.
func (d *PendingArchive) Discard() {
	if d.file != nil {
		_, _ = d.file.Close(), os.Remove(d.file.Name())
		d.file = nil
	}
}
