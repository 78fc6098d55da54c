package snapshots

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"

	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/snapshots/archive"
)

// Checkpoint is a flat directory: a sandbox's saved memory, perhaps the archive of the
// data directory that goes with it, and a seal. Its files are never changed, so they can be linked.
// The archive of a FULL snapshot is a packed Checkpoint that has its data.
type Checkpoint string

// sealFile has a checksum of each other file. A digest is checked once, when a worker takes
// a snapshot in. The seal is checked before every restore, since gVisor would not notice damage.
const sealFile = "seal.json"

// ErrBroken marks a checkpoint that has changed on this worker's disk.
var ErrBroken = errors.New("the checkpoint on the worker is damaged")

func (c Checkpoint) path(name string) string { return filepath.Join(string(c), name) }

// Exists reports whether the checkpoint was finished.
func (c Checkpoint) Exists() bool {
	_, err := os.Stat(c.path(sealFile))
	return err == nil
}

func (c Checkpoint) sums() (map[string]uint32, error) {
	entries, err := os.ReadDir(string(c))
	sums := map[string]uint32{}
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := entries[i].Name(); name != sealFile && name != dataFile {
			sums[name], err = disk.Checksum(c.path(name))
		}
	}
	return sums, err
}

// Seal finishes a checkpoint by recording the checksums of its files.
func (c Checkpoint) Seal() error {
	sums, err := c.sums()
	if err != nil {
		return err
	}
	text, err := json.Marshal(sums)
	return errors.Join(err, disk.ReplaceUnsynced(c.path(sealFile), text))
}

// Verify returns ErrBroken unless the memory is as it was sealed.
func (c Checkpoint) Verify() error {
	var sealed map[string]uint32
	text, unread := os.ReadFile(c.path(sealFile))
	sums, err := c.sums()
	if errors.Join(unread, err, json.Unmarshal(text, &sealed)) != nil || !maps.Equal(sums, sealed) {
		return ErrBroken
	}
	return nil
}

// AddData adds a data directory, in place of any that the checkpoint has.
func (c Checkpoint) AddData(ctx context.Context, from string) error {
	if err := os.RemoveAll(c.path(dataFile)); err != nil {
		return err
	}
	file, err := os.OpenFile(c.path(dataFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(Pack(ctx, file, from), file.Close())
}

// ExtractData fills an empty directory. After any error nothing in that may be used.
func (c Checkpoint) ExtractData(ctx context.Context, into string) error {
	file, err := os.Open(c.path(dataFile))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return errors.Join(decompress(file, func(from io.Reader) error {
		if err := archive.Extract(ctx, from, into); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, from) // up to zstd's own checksum
		return err
	}), file.Close())
}

// linkTo makes another checkpoint out of hard links to this one's files, and returns their size.
func (c Checkpoint) linkTo(other Checkpoint) (bytes int64, _ error) {
	entries, err := os.ReadDir(string(c))
	if err == nil {
		err = os.Mkdir(string(other), 0o700)
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		var info os.FileInfo
		if info, err = entries[i].Info(); err == nil {
			bytes, err = bytes+info.Size(), os.Link(c.path(info.Name()), other.path(info.Name()))
		}
	}
	return bytes, err
}
