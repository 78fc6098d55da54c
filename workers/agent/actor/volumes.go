package actor

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/launch"
)

// No snapshot holds a volume, so after a revert, a failed upgrade or a crash the saved memory may be
// older than the volumes. A program that went on from it would overwrite newer files with what it remembers.
// So memory is restored only if no program has run since it was saved, or if the volumes are still as they were then.

const (
	// volumesFile is in the checkpoint of an actor with volumes, and holds a savedVolumes.
	volumesFile = "volumes.json"
	// lastMemoryFile lies beside an actor's volumes. It is emptied when a program starts over them,
	// and gets the id of the checkpoint if the program ends with one.
	lastMemoryFile = ".last-memory"
	// digestTimeout bounds the time that a program stays frozen for the digest of its volumes.
	digestTimeout = time.Second

	newerVolumesLoss = "its volumes may have changed since its memory was saved, so that memory was not woken"
)

// savedVolumes is what a checkpoint records about the volumes.
type savedVolumes struct {
	// ID is random, and identifies the checkpoint.
	ID string `json:"id"`
	// Digest is empty if it could not be computed in time.
	Digest []byte `json:"digest"`
}

// volumeDirs are the directories of an actor's volumes on the worker.
type volumeDirs []string

func volumesAmong(paths []launch.Path) (dirs volumeDirs) {
	for _, path := range paths {
		if sandboxes.Within(path.Inside, sandboxes.VolumesDir) {
			dirs = append(dirs, path.Host)
		}
	}
	return dirs
}

// lastMemoryFiles has one file for each storage class in use.
func (v volumeDirs) lastMemoryFiles() (files []string) {
	for _, dir := range v {
		if file := filepath.Join(filepath.Dir(dir), lastMemoryFile); !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// digest covers each file's name, size and times. That includes ctime, which no program can set.
func (v volumeDirs) digest(ctx context.Context) ([]byte, error) {
	sum := sha256.New()
	for i, dir := range v {
		err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			var stat unix.Stat_t
			if err == nil && !entry.IsDir() {
				err = unix.Lstat(filepath.Join(dir, name), &stat)
			}
			_, _ = fmt.Fprintf(sum, "%d %q %d %v %v\n", i, name, stat.Size, stat.Mtim, stat.Ctim) // a hash never fails
			return errors.Join(err, ctx.Err())
		})
		if err != nil {
			return nil, err
		}
	}
	return sum.Sum(nil), nil
}

// recordIn records the state of the volumes in a checkpoint. The program must not have run since
// the checkpoint was written. The caller sets final if the program ends with this checkpoint.
func (v volumeDirs) recordIn(ctx context.Context, checkpoint string, final bool) error {
	if len(v) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, digestTimeout)
	defer cancel()
	saved := savedVolumes{ID: rand.Text()}
	saved.Digest, _ = v.digest(ctx) // without a digest the volumes count as changed
	if final {
		for _, file := range v.lastMemoryFiles() {
			_ = os.WriteFile(file, []byte(saved.ID), 0o600) // after a failure the digest decides
		}
	}
	text, err := json.Marshal(saved)
	return errors.Join(err, os.WriteFile(filepath.Join(checkpoint, volumesFile), text, 0o600))
}

// beginRun records, durably, that a program is about to run over the volumes. The caller calls undo if it then never ran.
func (v volumeDirs) beginRun() (undo func(), err error) {
	before := map[string][]byte{}
	for _, name := range v.lastMemoryFiles() {
		if id, err := os.ReadFile(name); err == nil {
			before[name] = id
		}
		// Emptied in place, which also works on a full disk.
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil {
			return nil, err
		}
	}
	return func() {
		for _, name := range v.lastMemoryFiles() {
			// After a failure here the digest decides.
			if id, existed := before[name]; existed {
				_ = os.WriteFile(name, id, 0o600)
			} else {
				_ = os.Remove(name)
			}
		}
	}, nil
}

// fit reports whether the memory in a checkpoint may go on over the volumes. Release 274f107 saved
// memory with no record of them. Such memory fits until another program has run.
func (v volumeDirs) fit(ctx context.Context, actor *v1.Actor, checkpoint string) (bool, error) {
	if len(v) == 0 {
		return true, nil
	}
	isNew := func(volume *v1.VolumeStatus) bool { return volume.GetState() == v1.VolumeStatus_PENDING }
	if slices.ContainsFunc(actor.GetStatus().GetVolumes(), isNew) {
		return false, nil
	}
	var saved savedVolumes
	if text, err := os.ReadFile(filepath.Join(checkpoint, volumesFile)); !errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(err, json.Unmarshal(text, &saved)); err != nil {
			return false, err
		}
	}
	if !slices.ContainsFunc(v.lastMemoryFiles(), saved.ranSince) {
		return true, nil
	}
	if saved.Digest == nil {
		return false, nil
	}
	now, err := v.digest(ctx)
	if err != nil {
		return false, fmt.Errorf("its volumes cannot be compared with its saved memory: %w", err)
	}
	return bytes.Equal(now, saved.Digest), nil
}

// ranSince reports whether a lastMemoryFile says that a program may have run since the checkpoint.
func (s savedVolumes) ranSince(file string) bool {
	id, err := os.ReadFile(file)
	if s.ID == "" {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return string(id) != s.ID
}
