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
	"strings"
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
	// lastRunFile lies beside an actor's volumes, and holds a lastRun.
	lastRunFile = ".last-run"
	// These bound the digest of the volumes: for a program that is frozen meanwhile, and for one that has ended.
	liveDigestTimeout, finalDigestTimeout = time.Second, 30 * time.Second

	newerVolumesLoss = "its volumes may have changed since its memory was saved, so that memory was not woken"
)

// savedVolumes is what a checkpoint records about the volumes.
type savedVolumes struct {
	// ID is random, and identifies the checkpoint.
	ID string `json:"id"`
	// Digest is empty if it could not be computed in time.
	Digest []byte `json:"digest"`
}

// lastRun says which worker last ran a program over the volumes. It is empty if the disk had no room for it.
type lastRun struct {
	Worker string `json:"worker"`
	// Checkpoint is the id of the checkpoint with which that program ended, if it has.
	Checkpoint string `json:"checkpoint,omitempty"`
}

// readLastRun returns nil if there is no such file.
func readLastRun(name string) *lastRun {
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var run lastRun
	_ = json.Unmarshal(text, &run) // an empty one matches no checkpoint
	return &run
}

// write replaces the file durably. It does so in place, and an empty file will do, so that a full disk stops no start.
func (r lastRun) write(name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_ = json.NewEncoder(file).Encode(r) // a part of it reads as an empty one
	return errors.Join(file.Sync(), file.Close())
}

// volumeSet is an actor's volumes, as one worker has them.
type volumeSet struct {
	worker string
	dirs   []string
}

func volumesAmong(worker string, paths []launch.Path) volumeSet {
	v := volumeSet{worker: worker}
	for _, path := range paths {
		if sandboxes.Within(path.Inside, sandboxes.VolumesDir) {
			v.dirs = append(v.dirs, path.Host)
		}
	}
	return v
}

// lastRunFiles has one file for each storage class in use.
func (v volumeSet) lastRunFiles() (files []string) {
	for _, dir := range v.dirs {
		if file := filepath.Join(filepath.Dir(dir), lastRunFile); !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// digest covers each file's name, size and times. That includes ctime, which no program can set.
func (v volumeSet) digest(ctx context.Context) ([]byte, error) {
	sum := sha256.New()
	for i, dir := range v.dirs {
		// With the slash, a volume that an operator has moved behind a link is walked too.
		err := filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
			var stat unix.Stat_t
			if err == nil && !entry.IsDir() {
				err = unix.Lstat(path, &stat)
			}
			name := strings.TrimPrefix(path, dir)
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
func (v volumeSet) recordIn(ctx context.Context, checkpoint string, final bool) error {
	if len(v.dirs) == 0 {
		return nil
	}
	timeout := liveDigestTimeout
	if final {
		timeout = finalDigestTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	saved := savedVolumes{ID: rand.Text()}
	// A worker that was taken for lost finds the changes of its successor in shared volumes. Its memory fits none of them.
	if !slices.ContainsFunc(v.lastRunFiles(), v.ranElsewhere) {
		saved.Digest, _ = v.digest(ctx) // without a digest the volumes count as changed
		if final {
			_ = v.setLastRun(saved.ID) // after a failure the digest decides
		}
	}
	text, err := json.Marshal(saved)
	return errors.Join(err, os.WriteFile(filepath.Join(checkpoint, volumesFile), text, 0o600))
}

func (v volumeSet) ranElsewhere(file string) bool {
	run := readLastRun(file)
	return run != nil && run.Worker != "" && run.Worker != v.worker
}

func (v volumeSet) setLastRun(checkpointID string) (err error) {
	for _, file := range v.lastRunFiles() {
		err = errors.Join(err, lastRun{Worker: v.worker, Checkpoint: checkpointID}.write(file))
	}
	return err
}

// beginRun records that a program is about to run over the volumes. The caller calls undo if it then never ran.
func (v volumeSet) beginRun() (undo func(), _ error) {
	before := map[string]*lastRun{}
	for _, file := range v.lastRunFiles() {
		before[file] = readLastRun(file)
	}
	undo = func() {
		// After a failure here the digest decides.
		for file, run := range before {
			if run == nil {
				_ = os.Remove(file)
			} else {
				_ = run.write(file)
			}
		}
	}
	return undo, v.setLastRun("")
}

// fit reports whether the memory in a checkpoint may go on over the volumes. Release 274f107 saved
// memory with no record of them. Such memory fits until another program has run.
func (v volumeSet) fit(ctx context.Context, actor *v1.Actor, checkpoint string) (bool, error) {
	if len(v.dirs) == 0 {
		return true, nil
	}
	isNew := func(volume *v1.VolumeStatus) bool { return volume.GetState() == v1.VolumeStatus_PENDING }
	if slices.ContainsFunc(actor.GetStatus().GetVolumes(), isNew) {
		return false, nil
	}
	saved, err := readSavedVolumes(checkpoint)
	if err != nil {
		return false, err
	}
	if !slices.ContainsFunc(v.lastRunFiles(), saved.ranSince) {
		return true, nil
	}
	return v.unchangedSince(ctx, checkpoint)
}

// unchangedSince reports whether the volumes are known to be as they were at a checkpoint.
func (v volumeSet) unchangedSince(ctx context.Context, checkpoint string) (bool, error) {
	if len(v.dirs) == 0 {
		return true, nil
	}
	saved, err := readSavedVolumes(checkpoint)
	if err != nil || saved.Digest == nil {
		return false, err
	}
	now, err := v.digest(ctx)
	if err != nil {
		return false, fmt.Errorf("its volumes cannot be compared with its saved memory: %w", err)
	}
	return bytes.Equal(now, saved.Digest), nil
}

// readSavedVolumes returns the zero value for a checkpoint without a record.
func readSavedVolumes(checkpoint string) (saved savedVolumes, _ error) {
	text, err := os.ReadFile(filepath.Join(checkpoint, volumesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	return saved, err
}

// ranSince reports whether a lastRunFile says that a program may have run since the checkpoint.
func (s savedVolumes) ranSince(file string) bool {
	run := readLastRun(file)
	if s.ID == "" {
		return run != nil
	}
	return run == nil || run.Checkpoint != s.ID
}
