package image

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	oci "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roost/roost/workers/internal/disk"
)

const (
	rootDir     = "root"
	summaryFile = "summary.json"
	draftSuffix = ".partial"
)

// Store keeps unpacked images, each in a folder named for its digest.
type Store struct {
	Sources Sources
	Dir     string
	// MaxBytes is kept to by removing the images that were used longest ago, unless they are in use.
	MaxBytes int64

	mu      sync.Mutex
	entries map[string]*entry
}

// entry is an image that is in use.
type entry struct {
	users int
	// turn is held by the one that unpacks it.
	turn chan struct{}
}

// Image is an unpacked one. It stays until it is released.
type Image struct {
	Digest, Root string
	Summary
	Release func()
}

// Summary is what an image says of how to run it.
type Summary struct {
	Entrypoint []string `json:"entrypoint"`
	Cmd        []string `json:"cmd"`
	Env        []string `json:"env"`
	WorkingDir string   `json:"workingDir"`
	User       string   `json:"user"`
	Bytes      int64    `json:"bytes"`
}

// Get fetches an image unless the store has it. Without a digest the reference is resolved now.
func (s *Store) Get(ctx context.Context, reference, digest string) (_ *Image, err error) {
	if digest == "" {
		if digest, err = s.Sources.Resolve(ctx, reference); err != nil {
			return nil, err
		}
	}
	hash, err := oci.NewHash(digest)
	if err != nil {
		return nil, describe(reference, err)
	}
	folder := filepath.Join(s.Dir, hash.Hex)
	held, release := s.hold(digest)
	image := &Image{Digest: digest, Root: filepath.Join(folder, rootDir), Release: release}
	select {
	case held.turn <- struct{}{}:
		if image.Summary, err = readSummary(folder); err != nil {
			image.Summary, err = s.fetch(ctx, reference, hash, folder)
		}
		<-held.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return nil, describe(reference, err)
	}
	_ = os.Chtimes(folder, time.Time{}, time.Now()) // only the order of removal depends on it
	return image, nil
}

// Hold keeps an image that a running sandbox has.
func (s *Store) Hold(digest string) (release func()) {
	_, release = s.hold(digest)
	return release
}

func (s *Store) hold(digest string) (*entry, func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = map[string]*entry{}
	}
	if s.entries[digest] == nil {
		s.entries[digest] = &entry{turn: make(chan struct{}, 1)}
	}
	held := s.entries[digest]
	held.users++
	return held, sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if held.users--; held.users == 0 {
			delete(s.entries, digest)
		}
	})
}

func readSummary(folder string) (summary Summary, _ error) {
	text, err := os.ReadFile(filepath.Join(folder, summaryFile))
	if err != nil {
		return summary, err
	}
	return summary, json.Unmarshal(text, &summary)
}

// fetch writes the summary last, once all else is durable, so a folder that has one is whole.
func (s *Store) fetch(ctx context.Context, reference string, digest oci.Hash, folder string) (summary Summary, err error) {
	root, scratch := filepath.Join(folder, rootDir), folder+draftSuffix
	defer func() {
		if err = errors.Join(err, disk.RemoveAll(scratch)); err != nil {
			_ = disk.RemoveAll(folder) // the first error is the cause
		}
	}()
	if err := errors.Join(disk.RemoveAll(folder), os.MkdirAll(scratch, 0o700), os.MkdirAll(root, 0o755), os.Chmod(root, 0o755)); err != nil {
		return summary, err
	}
	image, err := s.Sources.open(ctx, reference, digest, scratch)
	if err != nil {
		return summary, err
	}
	config, err := unpack(ctx, image, root)
	if err != nil {
		return summary, err
	}
	if err := disk.SyncTree(ctx, root); err != nil {
		return summary, err
	}
	summary = Summary{config.Entrypoint, config.Cmd, config.Env, config.WorkingDir, config.User, disk.Usage(root)}
	err = disk.WriteSynced(filepath.Join(folder, summaryFile), func(file *os.File) error { return json.NewEncoder(file).Encode(summary) })
	s.trim()
	return summary, err
}

// trim also removes what a crash has left half written.
func (s *Store) trim() {
	listed, _ := os.ReadDir(s.Dir) // then there is nothing to remove
	var folders []fs.FileInfo
	for _, entry := range listed {
		if info, err := entry.Info(); err == nil {
			folders = append(folders, info)
		}
	}
	slices.SortFunc(folders, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range folders {
		folder := filepath.Join(s.Dir, info.Name())
		summary, unfinished := readSummary(folder)
		if total += summary.Bytes; unfinished == nil && total <= s.MaxBytes {
			continue
		}
		if end := s.seize("sha256:" + strings.TrimSuffix(info.Name(), draftSuffix)); end != nil {
			_ = os.Remove(filepath.Join(folder, summaryFile)) // first, so that the rest never passes for an image
			_ = disk.RemoveAll(folder)                        // or else at the next trim
			end()
			total -= summary.Bytes
		}
	}
}

// seize returns nil if the image is in use. Otherwise whoever wants it waits until end is called.
func (s *Store) seize(digest string) (end func()) {
	held, release := s.hold(digest)
	s.mu.Lock()
	alone := held.users == 1
	if alone {
		held.turn <- struct{}{}
	}
	s.mu.Unlock()
	if !alone {
		release()
		return nil
	}
	return func() {
		<-held.turn
		release()
	}
}
