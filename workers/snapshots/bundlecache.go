package snapshots

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
)

// BundleCache keeps bundles unpacked, each once for all the programs that run it. Past its size it
// removes those that were used longest ago, and never one that is in use.
type BundleCache struct {
	dir      string
	maxBytes int64

	mu      sync.Mutex
	bundles map[string]*cachedBundle
}

type cachedBundle struct {
	// filling is a lock, held by the caller that may unpack the bundle.
	filling chan struct{}
	users   int
	// bytes is 0 until the bundle is fully unpacked.
	bytes int64
	used  time.Time
}

// OpenBundleCache takes over what an earlier worker left in the directory.
func OpenBundleCache(dir string, maxBytes int64) (*BundleCache, error) {
	c := &BundleCache{dir: dir, maxBytes: maxBytes, bundles: map[string]*cachedBundle{}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	found, err := os.ReadDir(dir)
	for _, entry := range found {
		if path := filepath.Join(dir, entry.Name()); strings.HasSuffix(path, tempSuffix) {
			_ = disk.RemoveAll(path) // or else at the next start
		} else {
			c.bundles[entry.Name()] = &cachedBundle{filling: make(chan struct{}, 1), bytes: max(disk.Usage(path), blockBytes)}
		}
	}
	return c, err
}

// Take returns a bundle's directory, which stays until release is called.
// If the bundle is not cached, unpack fills an empty directory.
func (c *BundleCache) Take(
	ctx context.Context, bundle *v1.SnapshotSpec, unpack func(into string) error,
) (dir string, release func(), err error) {
	name := nameOf(bundle)
	c.mu.Lock()
	if c.bundles[name] == nil {
		c.bundles[name] = &cachedBundle{filling: make(chan struct{}, 1)}
	}
	b := c.bundles[name]
	b.users++
	c.mu.Unlock()
	dir, release = filepath.Join(c.dir, name), sync.OnceFunc(func() {
		c.mu.Lock()
		b.users, b.used = b.users-1, time.Now()
		c.mu.Unlock()
		c.trim(nil)
	})
	select {
	case b.filling <- struct{}{}:
		err = c.fill(ctx, b, dir, unpack)
		<-b.filling
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

// fill gives a directory its name only once it is checked and durable.
func (c *BundleCache) fill(ctx context.Context, b *cachedBundle, dir string, unpack func(into string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	temp := dir + tempSuffix
	err := errors.Join(disk.RemoveAll(temp), os.MkdirAll(temp, 0o700))
	if err == nil {
		err = unpack(temp)
	}
	if err == nil {
		err = disk.SyncTree(ctx, temp)
	}
	if err == nil {
		err = os.Rename(temp, dir)
	}
	if err != nil {
		_ = disk.RemoveAll(temp) // the first error is the cause
		return err
	}
	bytes := max(disk.Usage(dir), blockBytes)
	c.mu.Lock()
	b.bytes = bytes
	c.mu.Unlock()
	c.trim(nil)
	return nil
}

// Tenants returns the tenant prefix of each cached bundle, so a prefix may come more than once.
func (c *BundleCache) Tenants() (prefixes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.bundles {
		prefixes = append(prefixes, prefixOf(name))
	}
	return prefixes
}

// DropTenants removes the bundles of some tenants.
func (c *BundleCache) DropTenants(prefixes []string) { c.trim(prefixes) }

// prefixOf returns the tenant prefix with which a cache key begins.
func prefixOf(key string) string {
	prefix, _, _ := strings.Cut(key, ".")
	return prefix
}

// trim removes unused bundles: those that do not fit, oldest first, those that failed to unpack, and those of tenants that are gone.
func (c *BundleCache) trim(gone []string) {
	var (
		total int64
		trash []string
	)
	c.mu.Lock()
	for _, b := range c.bundles {
		total += b.bytes
	}
	byUse := func(a, b string) int { return c.bundles[a].used.Compare(c.bundles[b].used) }
	for _, name := range slices.SortedFunc(maps.Keys(c.bundles), byUse) {
		if b := c.bundles[name]; b.users == 0 && (total > c.maxBytes || b.bytes == 0 || slices.Contains(gone, prefixOf(name))) {
			// Renamed at once, so that half of it never passes for a bundle.
			aside := filepath.Join(c.dir, rand.Text()+tempSuffix)
			if os.Rename(filepath.Join(c.dir, name), aside) == nil {
				trash = append(trash, aside)
			}
			total -= b.bytes
			delete(c.bundles, name)
		}
	}
	c.mu.Unlock()
	for _, path := range trash {
		_ = disk.RemoveAll(path) // or else at the next start
	}
}
