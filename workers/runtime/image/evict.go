package image

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/proto/sys/disk"
)

// stored is a folder of the store, relative to its Dir.
type stored struct {
	folder string
	used   time.Time
	bytes  int64
	whole  bool
}

// list returns the images in some directories, the one that was used last first.
func (s *Store) list(dirs ...string) (images []stored) {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(filepath.Join(s.Dir, dir)) // then it has none
		for _, entry := range entries {
			folder := filepath.Join(dir, entry.Name())
			info, err := entry.Info()
			if err != nil || folder == tenantsDir {
				continue
			}
			summary, err := readSummary(filepath.Join(s.Dir, folder))
			images = append(images, stored{folder: folder, used: info.ModTime(), bytes: summary.Bytes, whole: err == nil})
		}
	}
	slices.SortFunc(images, func(a, b stored) int { return b.used.Compare(a.used) })
	return images
}

// Tenants returns the uids of the tenants that have images here.
func (s *Store) Tenants() (tenants []string) {
	entries, _ := os.ReadDir(filepath.Join(s.Dir, tenantsDir)) // then there are none
	for _, entry := range entries {
		tenants = append(tenants, entry.Name())
	}
	return tenants
}

// DropTenants removes the images of deleted tenants. One that is in use goes when it is released.
func (s *Store) DropTenants(tenants []string) {
	for _, tenant := range tenants {
		s.dropped.Store(tenant, true)
		for _, image := range s.list(tenantFolder(tenant)) {
			s.remove(image.folder)
		}
		if os.Remove(filepath.Join(s.Dir, tenantFolder(tenant))) == nil {
			s.dropped.Delete(tenant)
		}
	}
}

// trim also removes what a crash has left half written.
func (s *Store) trim() {
	dirs := []string{""}
	for _, tenant := range s.Tenants() {
		dirs = append(dirs, tenantFolder(tenant))
	}
	var total int64
	for _, image := range s.list(dirs...) {
		total += image.bytes
		if (!image.whole || total > s.MaxBytes) && s.remove(image.folder) {
			total -= image.bytes
		}
	}
}

// remove reports false if the image is in use. Whoever wants it meanwhile waits.
func (s *Store) remove(folder string) bool {
	held, release := s.hold(strings.TrimSuffix(folder, tempSuffix))
	defer release()
	s.mu.Lock()
	alone := held.users == 1
	if alone {
		held.lock <- struct{}{}
	}
	s.mu.Unlock()
	if !alone {
		return false
	}
	_ = os.Remove(filepath.Join(s.Dir, folder, summaryFile)) // first, so that the rest never passes for an image
	_ = disk.RemoveAll(filepath.Join(s.Dir, folder))         // or else at the next trim
	<-held.lock
	return true
}
