package actor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/launch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// volumeFixture is an actor with a volume in each of two storage classes.
type volumeFixture struct {
	t *testing.T
	volumeSet
	actor *v1.Actor
}

func newVolumeFixture(t *testing.T) volumeFixture {
	t.Helper()
	b := volumeFixture{t: t, volumeSet: volumeSet{worker: "w1"}, actor: &v1.Actor{Status: &v1.ActorStatus{}}}
	for _, name := range []string{"first", "second"} {
		dir := filepath.Join(t.TempDir(), "uid", name)
		must(t, os.MkdirAll(dir, 0o700))
		must(t, os.WriteFile(filepath.Join(dir, "file"), []byte("old"), 0o600))
		b.dirs = append(b.dirs, dir)
		b.actor.Status.Volumes = append(b.actor.Status.Volumes, &v1.VolumeStatus{Name: name, State: v1.VolumeStatus_CREATED})
	}
	return b
}

// run starts a program, and returns what says that it never ran.
func (b volumeFixture) run() (undo func()) {
	undo, err := b.beginRun()
	must(b.t, err)
	return undo
}

func (b volumeFixture) checkpoint(ctx context.Context, final bool) string {
	dir := b.t.TempDir()
	must(b.t, b.recordIn(ctx, dir, final))
	return dir
}

func (b volumeFixture) write() {
	must(b.t, os.WriteFile(filepath.Join(b.dirs[1], "file"), []byte("newer"), 0o600))
}

func (b volumeFixture) wantFit(when, checkpoint string, want bool) {
	b.t.Helper()
	if got, err := b.fit(b.t.Context(), b.actor, checkpoint); got != want || err != nil {
		b.t.Errorf("%s the memory fits: %t, %v; want %t", when, got, err, want)
	}
}

func TestMemoryFitsUntilAProgramHasChangedTheVolumes(t *testing.T) {
	for name, change := range map[string]func(dir string) error{
		"write":  func(dir string) error { return os.WriteFile(filepath.Join(dir, "file"), []byte("newer"), 0o600) },
		"touch":  func(dir string) error { return os.Chtimes(filepath.Join(dir, "file"), time.Time{}, time.Unix(1, 0)) },
		"rename": func(dir string) error { return os.Rename(filepath.Join(dir, "file"), filepath.Join(dir, "other")) },
		"remove": func(dir string) error { return os.Remove(filepath.Join(dir, "file")) },
		"mkdir":  func(dir string) error { return os.Mkdir(filepath.Join(dir, "dir"), 0o700) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newVolumeFixture(t)
			b.run()
			memory := b.checkpoint(t.Context(), true)
			b.wantFit("after the suspend", memory, true)
			b.run()
			b.wantFit("after a run that changed nothing", memory, true)
			must(t, change(b.dirs[1]))
			b.wantFit("after the change", memory, false)

			newer := b.checkpoint(t.Context(), true)
			b.wantFit("after the next suspend, the older", memory, false)
			b.wantFit("after the next suspend, the newer", newer, true)
		})
	}
}

func TestAChangeThatNoProgramMadeCostsNoMemory(t *testing.T) {
	b := newVolumeFixture(t)
	b.run()
	memory := b.checkpoint(t.Context(), true)
	b.write()
	b.wantFit("after a change while the actor slept", memory, true)
}

func TestALiveSnapshotFitsOnlyUnchangedVolumes(t *testing.T) {
	b := newVolumeFixture(t)
	b.run()
	memory := b.checkpoint(t.Context(), false)
	b.wantFit("before a write", memory, true)
	b.write()
	b.wantFit("after a write", memory, false)
}

func TestMemoryWithoutADigestFitsOnlyUntilTheNextRun(t *testing.T) {
	b := newVolumeFixture(t)
	b.run()
	memory := b.checkpoint(noWait(), true)
	b.wantFit("after the suspend", memory, true)
	b.run()
	b.wantFit("after a run", memory, false)
}

func TestMemoryWithNoRecordFitsOnlyUntilTheNextRun(t *testing.T) {
	b, memory := newVolumeFixture(t), t.TempDir()
	b.wantFit("before any run", memory, true)
	b.run()
	b.wantFit("during a run", memory, false)
	b.checkpoint(t.Context(), true)
	b.wantFit("after that run's suspend", memory, false)
}

func TestAStartThatNeverRanCostsNoMemory(t *testing.T) {
	b := newVolumeFixture(t)
	undo := b.run()
	undo()
	b.wantFit("with no record", t.TempDir(), true)

	b.run()
	memory := b.checkpoint(noWait(), true)
	undo = b.run()
	undo()
	b.wantFit("with no digest", memory, true)
}

func TestNoMemoryFitsAVolumeThatIsNew(t *testing.T) {
	b := newVolumeFixture(t)
	memory := b.checkpoint(t.Context(), true)
	b.actor.Status.Volumes[0].State = v1.VolumeStatus_PENDING
	b.wantFit("with a PENDING volume", memory, false)
}

func TestVolumesThatCannotBeComparedAreAnError(t *testing.T) {
	b := newVolumeFixture(t)
	b.run()
	memory := b.checkpoint(t.Context(), false)
	if fits, err := b.fit(noWait(), b.actor, memory); fits || !errors.Is(err, context.Canceled) {
		t.Errorf("with no time for a digest: %t, %v", fits, err)
	}
	must(t, os.WriteFile(filepath.Join(memory, volumesFile), []byte("{"), 0o600))
	if fits, err := b.fit(t.Context(), b.actor, memory); fits || err == nil {
		t.Errorf("with a damaged record: %t, %v", fits, err)
	}
}

func TestOnlyVolumesCountAsVolumes(t *testing.T) {
	volumes := volumesAmong("w1", []launch.Path{
		{Host: "data", Inside: sandboxes.DataDir},
		{Host: "volume", Inside: sandboxes.VolumesDir + "/name"},
		{Host: "code", Inside: sandboxes.CodeDir},
	})
	if !slices.Equal(volumes.dirs, []string{"volume"}) {
		t.Errorf("the volumes are %v", volumes.dirs)
	}
}

func TestALostWorkersMemoryFitsNoVolumesThatAnotherHasUsed(t *testing.T) {
	lost := newVolumeFixture(t)
	lost.run()
	successor := lost
	successor.worker = "w2"
	successor.run()
	successor.write()
	newer := successor.checkpoint(noWait(), true)
	stale := lost.checkpoint(t.Context(), true)
	successor.wantFit("from the lost worker", stale, false)
	successor.wantFit("from its successor", newer, true)
}

func TestMemoryWithNoRecordIsNotRecoveredAfterACrash(t *testing.T) {
	if same, err := newVolumeFixture(t).unchangedSince(t.Context(), t.TempDir()); same || err != nil {
		t.Errorf("the volumes are unchanged: %t, %v", same, err)
	}
}

func TestVolumesMayHaveNamesThatAreNotUTF8(t *testing.T) {
	b := newVolumeFixture(t)
	if err := os.MkdirAll(filepath.Join(b.dirs[0], "caf\xe9", "inner"), 0o700); err != nil {
		t.Skip("this file system takes only UTF-8 names:", err)
	}
	b.run()
	b.wantFit("after a live snapshot", b.checkpoint(t.Context(), false), true)
}
