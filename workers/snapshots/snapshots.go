// Package snapshots keeps snapshots' bytes in the snapshot store. The folder <area>/<name>/
// holds an archive, and a versioned manifest that is named for the archive's digest.
//
// It also owns a worker's copies: the Cache of recent snapshots, the Shelf of unpacked bundles,
// and the Checkpoint of a sandbox.
package snapshots

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// FormatVersion is the manifest format that this build writes and reads.
const FormatVersion = 1

const (
	maxManifestBytes = 64 << 10
	dataFile         = "data.tar.zst"
	partial          = ".partial"
)

// manifest leads from the digest in the log to the bytes. Each upload has a file of its own, so one
// that a deposed server ends late cannot replace the one that the log names.
type manifest struct {
	Format    int    `json:"format"`
	Scope     string `json:"scope"`
	Digest    string `json:"digest"`
	SizeBytes uint64 `json:"sizeBytes"`
	File      string `json:"file"`
}

// Store is the snapshots in a store. Every method is safe to repeat.
type Store struct {
	// Blobs takes what is not a snapshot, too; package blob says where.
	Blobs blob.Store
}

// Place says where in the store a snapshot is.
type Place struct {
	Area, Name string
}

func (p Place) folder() string { return p.Area + "/" + p.Name }

func (p Place) manifestKey(digest string) string {
	return p.folder() + "/" + strings.ReplaceAll(digest, ":", "-") + ".json"
}

// Remove erases a snapshot, whole or half-written.
func (s Store) Remove(ctx context.Context, place Place) error {
	return s.Blobs.RemoveFolder(ctx, place.folder())
}

// Places lists all snapshots that the store holds, whole or half-written.
func (s Store) Places(ctx context.Context) (places []Place, _ error) {
	areas, err := s.Blobs.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, area := range areas {
		if blob.Reserved(area) {
			continue
		}
		names, err := s.Blobs.Folders(ctx, area)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !blob.Reserved(name) {
				places = append(places, Place{area, name})
			}
		}
	}
	return places, nil
}

// Store keeps the archive that write gives it, and returns once that is durable.
func (s Store) Store(ctx context.Context, place Place, scope v1.SnapshotSpec_Scope, write func(io.Writer) error) (*v1.SnapshotContent, error) {
	sum, file := NewDigest(), strings.ToLower(rand.Text())+"."+dataFile
	err := s.Blobs.Put(ctx, place.folder()+"/"+file, func(to io.Writer) error { return write(io.MultiWriter(to, sum)) })
	if err != nil {
		return nil, err
	}
	content := sum.Content(scope)
	err = s.Blobs.Put(ctx, place.manifestKey(content.GetDigest()), func(to io.Writer) error {
		return json.NewEncoder(to).Encode(manifest{FormatVersion, scope.String(), content.GetDigest(), content.GetSizeBytes(), file})
	})
	if err != nil {
		return nil, err
	}
	return content, nil
}

// Open returns the archive that was stored with a digest. One that is missing is DATA_LOSS.
func (s Store) Open(ctx context.Context, place Place, digest string) (blob.Object, error) {
	text, err := blob.Read(ctx, s.Blobs, place.manifestKey(digest), maxManifestBytes)
	if err != nil && !errors.Is(err, blob.ErrTooLarge) {
		return nil, lostIfMissing(place, err)
	}
	var stored manifest
	if err := json.Unmarshal(text, &stored); err != nil || stored.Format == 0 {
		return nil, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its manifest cannot be read", place.Name)
	}
	if stored.Format != FormatVersion {
		return nil, apierr.New(v1.Error_FAILED_PRECONDITION, "snapshot %q has format %d, and this build reads format %d; upgrade roost", place.Name, stored.Format, FormatVersion)
	}
	if blob.CheckKey(stored.File) != nil {
		return nil, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its manifest names no archive", place.Name)
	}
	object, err := s.Blobs.Open(ctx, place.folder()+"/"+stored.File)
	return object, lostIfMissing(place, err)
}

func lostIfMissing(place Place, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is missing from the store", place.Name)
	}
	return err
}
