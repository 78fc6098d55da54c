// Package snapshots keeps snapshots' bytes in a directory: <area>/<name>/ holds
// data.tar.zst and a versioned manifest.json.
package snapshots

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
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

// Places lists all that the store holds, whole or half-written.
func (d Dir) Places() (places []Place, _ error) {
	areas, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, area := range areas {
		entries, _ := os.ReadDir(d.Area(area.Name())) // its tenant has just been deleted
		for _, entry := range entries {
			places = append(places, Place{area.Name(), strings.TrimSuffix(entry.Name(), partial)})
		}
	}
	return places, err
}

// Store keeps the archive that write gives it, and returns once that is durable.
// Only one call at a time may be for a place.
func (d Dir) Store(place Place, scope v1.SnapshotSpec_Scope, write func(io.Writer) error) (*v1.SnapshotContent, error) {
	content, err := d.store(place, scope, write)
	if err != nil {
		_ = d.Remove(place) // the first error is the cause
		return nil, err
	}
	return content, nil
}

func (d Dir) store(place Place, scope v1.SnapshotSpec_Scope, write func(io.Writer) error) (*v1.SnapshotContent, error) {
	draft := d.path(place) + partial
	if err := d.Remove(place); err != nil {
		return nil, err
	}
	if err := os.Mkdir(draft, 0o700); err != nil {
		return nil, err
	}
	sum := NewDigest()
	err := disk.WriteSynced(filepath.Join(draft, dataFile), func(file *os.File) error {
		return write(io.MultiWriter(file, sum))
	})
	if err != nil {
		return nil, err
	}
	content := sum.Content(scope)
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

// Open returns a snapshot's archive. One that is missing is DATA_LOSS.
func (d Dir) Open(place Place) (*os.File, error) {
	if err := d.checkManifest(place); err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(d.path(place), dataFile))
	return file, lostIfMissing(place, err)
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
