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

// Shelf keeps bundles unpacked, each once for all the programs that run it. Past its size it
// removes those that were used longest ago, and never one that is in use.
type Shelf struct {
	dir      string
	maxBytes int64

	mu      sync.Mutex
	bundles map[string]*shelved
}

type shelved struct {
	// filling is held by the one that may unpack it.
	filling chan struct{}
	users   int
	// bytes is 0 until it is whole.
	bytes int64
	used  time.Time
}

// OpenShelf takes over what an earlier worker left in the directory.
func OpenShelf(dir string, maxBytes int64) (*Shelf, error) {
	s := &Shelf{dir: dir, maxBytes: maxBytes, bundles: map[string]*shelved{}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	found, err := os.ReadDir(dir)
	for _, entry := range found {
		if path := filepath.Join(dir, entry.Name()); strings.HasSuffix(path, partial) {
			_ = disk.RemoveAll(path) // or else at the next start
		} else {
			s.bundles[entry.Name()] = &shelved{filling: make(chan struct{}, 1), bytes: max(disk.Usage(path), blockBytes)}
		}
	}
	return s, err
}

// Take returns a bundle's directory, which stays until release is called. If the shelf lacks it, unpack fills an empty one.
func (s *Shelf) Take(ctx context.Context, bundle *v1.SnapshotSpec, unpack func(into string) error) (dir string, release func(), err error) {
	name := nameOf(bundle)
	s.mu.Lock()
	if s.bundles[name] == nil {
		s.bundles[name] = &shelved{filling: make(chan struct{}, 1)}
	}
	b := s.bundles[name]
	b.users++
	s.mu.Unlock()
	dir, release = filepath.Join(s.dir, name), sync.OnceFunc(func() {
		s.mu.Lock()
		b.users, b.used = b.users-1, time.Now()
		s.mu.Unlock()
		s.trim(nil)
	})
	select {
	case b.filling <- struct{}{}:
		err = s.fill(ctx, b, dir, unpack)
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
func (s *Shelf) fill(ctx context.Context, b *shelved, dir string, unpack func(into string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	draft := dir + partial
	err := errors.Join(disk.RemoveAll(draft), os.MkdirAll(draft, 0o700))
	if err == nil {
		err = unpack(draft)
	}
	if err == nil {
		err = disk.SyncTree(ctx, draft)
	}
	if err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		_ = disk.RemoveAll(draft) // the first error is the cause
		return err
	}
	bytes := max(disk.Usage(dir), blockBytes)
	s.mu.Lock()
	b.bytes = bytes
	s.mu.Unlock()
	s.trim(nil)
	return nil
}

// Areas returns those that the shelf has anything of, some perhaps twice.
func (s *Shelf) Areas() (areas []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.bundles {
		areas = append(areas, areaOf(name))
	}
	return areas
}

// DropAreas removes the bundles of some tenants.
func (s *Shelf) DropAreas(areas []string) { s.trim(areas) }

func (s *Shelf) trim(gone []string) {
	var (
		total int64
		trash []string
	)
	s.mu.Lock()
	for _, b := range s.bundles {
		total += b.bytes
	}
	for _, name := range slices.SortedFunc(maps.Keys(s.bundles), func(a, b string) int { return s.bundles[a].used.Compare(s.bundles[b].used) }) {
		if b := s.bundles[name]; b.users == 0 && (total > s.maxBytes || b.bytes == 0 || slices.Contains(gone, areaOf(name))) {
			// Renamed at once, so that half of it never passes for a bundle.
			aside := filepath.Join(s.dir, rand.Text()+partial)
			if os.Rename(filepath.Join(s.dir, name), aside) == nil {
				trash = append(trash, aside)
			}
			total -= b.bytes
			delete(s.bundles, name)
		}
	}
	s.mu.Unlock()
	for _, path := range trash {
		_ = disk.RemoveAll(path) // or else at the next start
	}
}
