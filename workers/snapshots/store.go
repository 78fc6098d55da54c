// Package snapshots packs snapshots and keeps their bytes, on both sides.
//
// On a server, Store keeps them in the snapshot store. The folder <tenant prefix>/<name>/ holds
// an archive, and a versioned manifest that is named for the archive's digest. A tenant's prefix is
// its uid; messages call it the area.
//
// On a worker there are local copies: a cache of recent snapshots (cache.go), a cache of
// unpacked bundles (bundlecache.go), and the Checkpoint of a sandbox.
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
	// tempSuffix marks what a cache is still writing or deleting. The next start removes it.
	tempSuffix = ".partial"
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

// Store keeps snapshots in an object store. Every method is safe to repeat.
type Store struct {
	// Blobs also holds objects that are not snapshots, under the names that package blob reserves.
	Blobs blob.Store
}

// Folder says where in the store a snapshot is: under its tenant's prefix and its name.
type Folder struct {
	TenantPrefix, Name string
}

func (p Folder) key() string { return p.TenantPrefix + "/" + p.Name }

func (p Folder) manifestKey(digest string) string {
	return p.key() + "/" + strings.ReplaceAll(digest, ":", "-") + ".json"
}

// Remove erases a snapshot, whole or half-written.
func (s Store) Remove(ctx context.Context, folder Folder) error {
	return s.Blobs.RemoveFolder(ctx, folder.key())
}

// Folders lists all snapshots that the store holds, whole or half-written.
func (s Store) Folders(ctx context.Context) (folders []Folder, _ error) {
	prefixes, err := s.Blobs.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, prefix := range prefixes {
		if blob.Reserved(prefix) {
			continue
		}
		names, err := s.Blobs.Folders(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !blob.Reserved(name) {
				folders = append(folders, Folder{prefix, name})
			}
		}
	}
	return folders, nil
}

// Store keeps the archive that write gives it, and returns once that is durable.
func (s Store) Store(
	ctx context.Context, folder Folder, scope v1.SnapshotSpec_Scope, write func(io.Writer) error,
) (*v1.SnapshotContent, error) {
	sum, file := NewDigest(), strings.ToLower(rand.Text())+"."+dataFile
	err := s.Blobs.Put(ctx, folder.key()+"/"+file, func(to io.Writer) error { return write(io.MultiWriter(to, sum)) })
	if err != nil {
		return nil, err
	}
	content := sum.Content(scope)
	err = s.Blobs.Put(ctx, folder.manifestKey(content.GetDigest()), func(to io.Writer) error {
		return json.NewEncoder(to).Encode(manifest{FormatVersion, scope.String(), content.GetDigest(), content.GetSizeBytes(), file})
	})
	if err != nil {
		return nil, err
	}
	return content, nil
}

// Open returns the archive that was stored with a digest. One that is missing is DATA_LOSS.
func (s Store) Open(ctx context.Context, folder Folder, digest string) (blob.Object, error) {
	text, err := blob.Read(ctx, s.Blobs, folder.manifestKey(digest), maxManifestBytes)
	if err != nil && !errors.Is(err, blob.ErrTooLarge) {
		return nil, lostIfMissing(folder, err)
	}
	var stored manifest
	if err := json.Unmarshal(text, &stored); err != nil || stored.Format == 0 {
		return nil, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its manifest cannot be read", folder.Name)
	}
	if stored.Format != FormatVersion {
		return nil, apierr.New(v1.Error_FAILED_PRECONDITION,
			"snapshot %q has format %d, and this build reads format %d; upgrade roost", folder.Name, stored.Format, FormatVersion)
	}
	if blob.CheckKey(stored.File) != nil {
		return nil, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its manifest names no archive", folder.Name)
	}
	object, err := s.Blobs.Open(ctx, folder.key()+"/"+stored.File)
	return object, lostIfMissing(folder, err)
}

func lostIfMissing(folder Folder, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is missing from the store", folder.Name)
	}
	return err
}
