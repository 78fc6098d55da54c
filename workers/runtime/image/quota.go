package image

import (
	"fmt"

	"github.com/roost/roost/proto/sys/disk"
)

// What a file takes of a disk: a share of its directory and inode table, and whole blocks. disk.Usage counts alike.
const (
	entryBytes = 1024
	blockBytes = 4096
)

// budget is what one fetch may write. A nil one has no limit.
type budget struct {
	store *Store
	quota int64
	// others is the bytes of the tenant's other images.
	others int64
	// evictable are those whose removal is yet to be tried, oldest last.
	evictable []stored
	written   int64
}

// budgetFor needs the lock of the tenant's folder, so that no other image of the tenant grows meanwhile.
func (s *Store) budgetFor(tenant string, quota int64) *budget {
	b := &budget{store: s, quota: quota, evictable: s.list(tenantFolder(tenant))}
	for _, image := range b.evictable {
		b.others += image.bytes
	}
	return b
}

// noSpaceError says that an image does not fit its tenant's quota, or the disk.
type noSpaceError struct{ reason string }

func (e *noSpaceError) Error() string { return e.reason }

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// spend is called before a file of a size is written. It frees space by removing the tenant's images that are not in use.
func (b *budget) spend(size int64) error {
	if b == nil {
		return nil
	}
	const beyondAnyDisk = 1 << 60 // so that no sum overflows
	cost := entryBytes + (min(max(size, 0), beyondAnyDisk)+blockBytes-1)/blockBytes*blockBytes
	b.written += cost
	for b.written <= b.quota {
		if b.others+b.written <= b.quota && b.fitsDisk(cost) {
			return nil
		}
		if !b.evictOldest() {
			break
		}
	}
	if b.others+b.written > b.quota {
		return &noSpaceError{fmt.Sprintf("it needs at least %s unpacked, the tenant's other images in use on the worker take %s, "+
			"and its quota imageBytes is %s; the admin can raise that with `roost tenant update`",
			mebibytes(b.written), mebibytes(b.others), mebibytes(b.quota))}
	}
	return &noSpaceError{fmt.Sprintf("it needs at least %s unpacked, which would leave less than %s of the worker's disk; "+
		"the admin has to make room on it",
		mebibytes(b.written), mebibytes(b.store.KeepFreeBytes))}
}

// fitsDisk leaves a disk that cannot be measured to the write, whose failure says more.
func (b *budget) fitsDisk(bytes int64) bool {
	free, err := disk.Free(b.store.Dir)
	return err != nil || free-bytes >= b.store.KeepFreeBytes
}

// evictOldest reports false once every image has been tried.
func (b *budget) evictOldest() bool {
	last := len(b.evictable) - 1
	if last < 0 {
		return false
	}
	if b.store.remove(b.evictable[last].folder) {
		b.others -= b.evictable[last].bytes
	}
	b.evictable = b.evictable[:last]
	return true
}
