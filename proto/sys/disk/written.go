package disk

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// OpenForWriting returns, by inode, the sizes of the files that some processes have open for writing
// on the disk under a directory. That includes removed ones. It finds none where there is no /proc.
func OpenForWriting(pids []int, dir string) map[uint64]int64 {
	const blockBytes = 512
	var home syscall.Stat_t
	if syscall.Stat(dir, &home) != nil {
		return nil
	}
	sizes := map[uint64]int64{}
	for _, pid := range pids {
		descriptors := filepath.Join("/proc", strconv.Itoa(pid), "fd")
		entries, _ := os.ReadDir(descriptors) // it has just ended
		for _, entry := range entries {
			// The mode of such a link is that in which its file was opened.
			if link, err := entry.Info(); err != nil || link.Mode()&0o200 == 0 {
				continue
			}
			var stat syscall.Stat_t
			if syscall.Stat(filepath.Join(descriptors, entry.Name()), &stat) == nil && stat.Dev == home.Dev && stat.Mode&syscall.S_IFMT == syscall.S_IFREG {
				sizes[stat.Ino] = stat.Blocks * blockBytes
			}
		}
	}
	return sizes
}

// Inodes returns those of a directory's entries.
func Inodes(dir string) (inodes []uint64) {
	entries, _ := os.ReadDir(dir) // then there are none
	for _, entry := range entries {
		var stat syscall.Stat_t
		if syscall.Lstat(filepath.Join(dir, entry.Name()), &stat) == nil {
			inodes = append(inodes, stat.Ino)
		}
	}
	return inodes
}
