// Package archive turns a directory into a snapshot's tar stream and back. It runs on a worker.
//
// It keeps contents, modes, times, symbolic and hard links and, for root, owners. Sockets,
// pipes and devices hold no data and are left out.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/roost/roost/proto/sys/safetar"
)

// Write archives a directory that nothing is writing to, including what a program has made unreadable.
func Write(ctx context.Context, to io.Writer, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	w := writer{tar: tar.NewWriter(to), linked: map[uint64]string{}}
	err = safetar.Walk(ctx, root, safetar.WalkPolicy{Unlock: true}, func(entry safetar.Entry) error { return w.add(ctx, entry) })
	if err == nil {
		err = w.tar.Close()
	}
	return errors.Join(err, root.Close())
}

type writer struct {
	tar *tar.Writer
	// linked has the first name of each inode that has several.
	linked map[uint64]string
}

func (w writer) add(ctx context.Context, entry safetar.Entry) error {
	if entry.Special() {
		return nil
	}
	stat, _ := entry.Info.Sys().(*syscall.Stat_t)
	header := entry.Header()
	header.Format = tar.FormatPAX // which keeps nanoseconds
	header.Mode, header.Uid, header.Gid = int64(stat.Mode&0o7777), int(stat.Uid), int(stat.Gid)
	if header.Typeflag != tar.TypeReg {
		return w.tar.WriteHeader(header)
	}
	if first, seen := w.linked[stat.Ino]; seen {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		return w.tar.WriteHeader(header)
	}
	if stat.Nlink > 1 {
		w.linked[stat.Ino] = entry.Name
	}
	return entry.Read(func(file *os.File, _ int64) error {
		return safetar.WriteFile(w.tar, header, safetar.ContextReader(ctx, file))
	})
}

// Extract fills an empty directory from an archive. Whatever names and links the
// archive holds, it writes nothing outside dir.
func Extract(ctx context.Context, from io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	policy := safetar.Policy{Layout: safetar.Listed, Admit: checkType, KeepOwners: true, KeepModes: true, KeepTimes: true, Sparse: true}
	return errors.Join(safetar.Extract(ctx, from, root, policy), root.Close())
}

// checkType refuses the types that Write does not write.
func checkType(header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeDir, tar.TypeReg, tar.TypeSymlink, tar.TypeLink:
		return nil
	}
	return fmt.Errorf("%q has the unknown entry type %q", header.Name, header.Typeflag)
}
