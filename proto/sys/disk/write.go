package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// TempPrefix begins the name of a file that is still being written. A crash can leave one behind.
const TempPrefix = ".draft-"

// WriteAtomic gives a path the content that write produces, durably and for its owner only.
// After a failure or a crash the path has its old content or its new, never a part.
func WriteAtomic(path string, write func(io.Writer) error) error {
	return writeVia(path, write, true, os.Rename)
}

// WriteFile is WriteAtomic for content that is at hand.
func WriteFile(path string, content []byte) error {
	return WriteAtomic(path, writing(content))
}

// CreateFile is WriteFile for a new file. It fails with fs.ErrExist if the path is taken.
func CreateFile(path string, content []byte) error {
	return writeVia(path, writing(content), true, os.Link)
}

// ReplaceUnsynced is WriteFile for content that must outlive its process, but need not outlive a power cut.
func ReplaceUnsynced(path string, content []byte) error {
	return writeVia(path, writing(content), false, os.Rename)
}

func writing(content []byte) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := to.Write(content)
		return err
	}
}

// writeVia fills a temporary file beside path, and has publish give it that name.
func writeVia(path string, write func(io.Writer) error, durable bool, publish func(from, to string) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, TempPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // nothing is left after a rename
	err = write(temp)
	if err == nil && durable {
		err = temp.Sync()
	}
	if closeErr := temp.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = publish(temp.Name(), path)
	}
	if err == nil && durable {
		err = SyncDir(dir)
	}
	return err
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// SyncTree makes the files and directories under root durable. It passes over
// those that it cannot open, since a running program may remove or replace them.
func SyncTree(ctx context.Context, root string) error {
	const atOnce = 16 // a journal commits concurrent syncs together
	var syncs errgroup.Group
	syncs.SetLimit(atOnce)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, unreadable error) error {
		if unreadable == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			syncs.Go(func() error {
				if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0); err == nil {
					return errors.Join(file.Sync(), file.Close())
				}
				return nil
			})
		}
		return ctx.Err()
	})
	return errors.Join(err, syncs.Wait())
}
