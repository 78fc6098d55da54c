// Package snapshots keeps snapshots' bytes in a directory: <area>/<name>/ holds
// data.tar.zst and a versioned manifest.json.
package snapshots

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/archive"
	"github.com/roost/roost/workers/internal/disk"
)

// FormatVersion is the manifest format that this build writes and reads.
const FormatVersion = 1

const (
	manifestFile = "manifest.json"
	dataFile     = "data.tar.zst"
	partial      = ".partial"
)

// manifest lets a snapshot be understood without the log. The log's digest is the one that counts.
type manifest struct {
	Format    int    `json:"format"`
	Scope     string `json:"scope"`
	Digest    string `json:"digest"`
	SizeBytes uint64 `json:"sizeBytes"`
}

// Dir is a snapshot store on this machine's disk. Every method is safe to repeat.
type Dir string

// Place says where in the store a snapshot is.
type Place struct {
	Area, Name string
}

// Area returns the path of a tenant's area.
func (d Dir) Area(area string) string { return filepath.Join(string(d), area) }

func (d Dir) path(place Place) string { return filepath.Join(d.Area(place.Area), place.Name) }

// PrepareArea makes a tenant's area.
func (d Dir) PrepareArea(area string) error {
	if err := os.MkdirAll(d.Area(area), 0o700); err != nil {
		return err
	}
	return errors.Join(disk.SyncDir(string(d)), disk.SyncDir(filepath.Dir(string(d))))
}

// RemoveArea erases a tenant's area and all in it.
func (d Dir) RemoveArea(area string) error { return os.RemoveAll(d.Area(area)) }

// Remove erases a snapshot, whole or half-written.
func (d Dir) Remove(place Place) error {
	return errors.Join(os.RemoveAll(d.path(place)+partial), os.RemoveAll(d.path(place)))
}

// Save stores a data directory, and returns once that is durable.
func (d Dir) Save(ctx context.Context, place Place, from string) (*v1.SnapshotContent, error) {
	content, err := d.save(ctx, place, from)
	if err != nil {
		_ = d.Remove(place) // the first error is the cause
		return nil, err
	}
	return content, nil
}

func (d Dir) save(ctx context.Context, place Place, from string) (*v1.SnapshotContent, error) {
	draft := d.path(place) + partial
	if err := d.Remove(place); err != nil {
		return nil, err
	}
	if err := os.Mkdir(draft, 0o700); err != nil {
		return nil, err
	}
	sum := newDigest()
	err := disk.WriteSynced(filepath.Join(draft, dataFile), func(file *os.File) error {
		return compress(io.MultiWriter(file, sum), func(to io.Writer) error { return archive.Write(ctx, to, from) })
	})
	if err != nil {
		return nil, err
	}
	content := &v1.SnapshotContent{Scope: v1.SnapshotSpec_DATA, Digest: sum.String(), SizeBytes: sum.size}
	err = disk.WriteSynced(filepath.Join(draft, manifestFile), func(file *os.File) error {
		return json.NewEncoder(file).Encode(manifest{FormatVersion, content.GetScope().String(), content.GetDigest(), content.GetSizeBytes()})
	})
	if err == nil {
		err = disk.SyncDir(draft)
	}
	if err == nil {
		err = os.Rename(draft, d.path(place))
	}
	if err != nil {
		return nil, err
	}
	return content, disk.SyncDir(d.Area(place.Area))
}

// Restore fills an empty directory. A snapshot that is missing or does not match
// its digest is DATA_LOSS, and then nothing in the directory may be used.
func (d Dir) Restore(ctx context.Context, place Place, content *v1.SnapshotContent, into string) error {
	if err := d.checkManifest(place); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(d.path(place), dataFile))
	if err != nil {
		return lostIfMissing(place, err)
	}
	defer func() { _ = file.Close() }() // it was only read
	sum := newDigest()
	extractErr := decompress(io.TeeReader(file, sum), func(from io.Reader) error { return archive.Extract(ctx, from, into) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Damage explains a failed extraction, so the digest is judged first.
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if sum.String() != content.GetDigest() {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: it does not match its digest", place.Name)
	}
	return extractErr
}

func (d Dir) checkManifest(place Place) error {
	text, err := os.ReadFile(filepath.Join(d.path(place), manifestFile))
	if err != nil {
		return lostIfMissing(place, err)
	}
	var stored manifest
	if err := json.Unmarshal(text, &stored); err != nil || stored.Format == 0 {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its manifest cannot be read", place.Name)
	}
	if stored.Format != FormatVersion {
		return apierr.New(v1.Error_FAILED_PRECONDITION, "snapshot %q has format %d, and this build reads format %d; upgrade roost", place.Name, stored.Format, FormatVersion)
	}
	return nil
}

func lostIfMissing(place Place, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is missing from the store", place.Name)
	}
	return err
}

type digest struct {
	hash hash.Hash
	size uint64
}

func newDigest() *digest { return &digest{hash: sha256.New()} }

func (d *digest) Write(data []byte) (int, error) {
	d.size += uint64(len(data))
	return d.hash.Write(data)
}

func (d *digest) String() string { return fmt.Sprintf("sha256:%x", d.hash.Sum(nil)) }

// Making a coder costs more than a small snapshot does.
var encoders, decoders sync.Pool

func compress(to io.Writer, write func(io.Writer) error) (err error) {
	encoder, pooled := encoders.Get().(*zstd.Encoder)
	if !pooled {
		if encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)); err != nil {
			return err
		}
	}
	defer encoders.Put(encoder)
	encoder.Reset(to)
	if err := write(encoder); err != nil {
		return err
	}
	return encoder.Close()
}

func decompress(from io.Reader, read func(io.Reader) error) (err error) {
	decoder, pooled := decoders.Get().(*zstd.Decoder)
	if !pooled {
		if decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20)); err != nil {
			return err
		}
	}
	defer decoders.Put(decoder)
	if err := decoder.Reset(from); err != nil {
		return err
	}
	return read(decoder)
}
