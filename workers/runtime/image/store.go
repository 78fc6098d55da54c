package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	oci "github.com/google/go-containerregistry/pkg/v1"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/retry"
)

const (
	rootDir     = "root"
	summaryFile = "summary.json"
	tempSuffix  = ".partial"
	// tenantsDir has a directory for each tenant with images of its own, named for its uid.
	tenantsDir = "tenants"
)

// whileUnavailable spaces the attempts to reach a registry.
var whileUnavailable = retry.Backoff{First: 250 * time.Millisecond, Max: 15 * time.Second}

// Store keeps unpacked images, each in a folder named for its digest.
type Store struct {
	Sources Sources
	Dir     string
	// MaxBytes is enforced by removing the images that were used longest ago, unless they are in use.
	MaxBytes int64
	// KeepFreeBytes is what a tenant's image must leave of the disk.
	KeepFreeBytes int64

	mu      sync.Mutex
	entries map[string]*entry
	// dropped has the uids of deleted tenants that still have an image in use.
	dropped sync.Map
}

// entry is a folder that is in use.
type entry struct {
	users int
	// lock is held by whoever unpacks or removes it. It is a channel, so that a wait can end with its context.
	lock chan struct{}
}

// Image is an unpacked image. It stays until it is released.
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

func tenantFolder(tenant string) string { return filepath.Join(tenantsDir, tenant) }

// folderOf is relative to the store's Dir. No tenant shares a folder with another, or with the operator.
func folderOf(digest oci.Hash, pull *v1.ImagePull) string {
	if pull == nil {
		return digest.Hex
	}
	return filepath.Join(tenantFolder(pull.GetArea()), digest.Hex)
}

// Get fetches an image unless the store has it, and retries until ctx ends while the registry is not
// available. Without a digest the reference is resolved now. Pull is nil for an image of the operator's.
func (s *Store) Get(ctx context.Context, reference, digest string, pull *v1.ImagePull) (image *Image, err error) {
	if pull != nil && !filepath.IsLocal(pull.GetArea()) {
		return nil, fmt.Errorf("image %s: its tenant has been deleted", reference)
	}
	for range whileUnavailable.Attempts(ctx) {
		image, err = s.get(ctx, reference, digest, pull)
		if !errors.Is(err, ErrUnavailable) {
			break
		}
	}
	return image, err
}

func (s *Store) get(ctx context.Context, reference, digest string, pull *v1.ImagePull) (_ *Image, err error) {
	if digest == "" {
		if digest, err = s.Sources.Resolve(ctx, reference, pull); err != nil {
			return nil, err
		}
	}
	hash, err := oci.NewHash(digest)
	if err != nil {
		return nil, describe(reference, pull, err)
	}
	folder := filepath.Join(s.Dir, folderOf(hash, pull))
	image := &Image{Digest: digest, Root: filepath.Join(folder, rootDir), Release: s.Hold(digest, pull)}
	err = s.withLock(ctx, folderOf(hash, pull), func() (err error) {
		if image.Summary, err = readSummary(folder); err == nil {
			return nil
		}
		fetch := func(allowance *budget) (err error) {
			image.Summary, err = s.fetch(ctx, reference, hash, pull, folder, allowance)
			return err
		}
		if pull == nil {
			return fetch(nil)
		}
		// A tenant fetches one image at a time, which also bounds its share of the worker's CPU and memory.
		tenant := pull.GetArea()
		return s.withLock(ctx, tenantFolder(tenant), func() error { return fetch(s.budgetFor(tenant, pull.GetQuotaBytes())) })
	})
	if err != nil {
		image.Release()
		return nil, describe(reference, pull, err)
	}
	_ = os.Chtimes(folder, time.Time{}, time.Now()) // only the order of removal depends on it
	return image, nil
}

func (s *Store) withLock(ctx context.Context, folder string, work func() error) error {
	held, release := s.hold(folder)
	defer release()
	select {
	case held.lock <- struct{}{}:
		defer func() { <-held.lock }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Hold keeps an image that a running sandbox has.
func (s *Store) Hold(digest string, pull *v1.ImagePull) (release func()) {
	_, unhold := s.hold(folderOf(oci.Hash{Hex: strings.TrimPrefix(digest, "sha256:")}, pull))
	return func() {
		unhold()
		if _, dropped := s.dropped.Load(pull.GetArea()); dropped {
			s.DropTenants([]string{pull.GetArea()})
		}
	}
}

// hold counts one more user of a folder, until the function that it returns is called.
func (s *Store) hold(folder string) (*entry, func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = map[string]*entry{}
	}
	if s.entries[folder] == nil {
		s.entries[folder] = &entry{lock: make(chan struct{}, 1)}
	}
	held := s.entries[folder]
	held.users++
	return held, sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		held.users--
		if held.users == 0 {
			delete(s.entries, folder)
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
func (s *Store) fetch(
	ctx context.Context, reference string, digest oci.Hash, pull *v1.ImagePull, folder string, allowance *budget,
) (summary Summary, err error) {
	root, scratch := filepath.Join(folder, rootDir), folder+tempSuffix
	defer func() {
		err = errors.Join(err, disk.RemoveAll(scratch))
		if err != nil {
			_ = disk.RemoveAll(folder) // the first error is the cause
		}
	}()
	if err := errors.Join(disk.RemoveAll(folder), os.MkdirAll(scratch, 0o700), os.MkdirAll(root, 0o755), os.Chmod(root, 0o755)); err != nil {
		return summary, err
	}
	image, err := s.Sources.open(ctx, reference, digest, pull, scratch)
	if err != nil {
		return summary, err
	}
	config, err := unpack(ctx, image, root, allowance)
	if err != nil {
		return summary, err
	}
	if err := disk.SyncTree(ctx, root); err != nil {
		return summary, err
	}
	summary = Summary{config.Entrypoint, config.Cmd, config.Env, config.WorkingDir, config.User, disk.Usage(root)}
	err = disk.WriteAtomic(filepath.Join(folder, summaryFile), func(file io.Writer) error { return json.NewEncoder(file).Encode(summary) })
	s.trim()
	return summary, err
}
