package actor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/snapshots"
)

// A sandbox that has crashed leaves only its data directory. If that is still the same as in the latest snapshot,
// the snapshot's memory matches it and can go on. If it has changed, the newer data is kept and the older memory is not.
const (
	recoveredLoss = "it crashed, and went on from the memory in its latest snapshot, since its data directory had not changed"
	crashLoss     = "its memory was lost in a crash, so the program starts afresh over its data directory"
)

// recoverOrBoot starts a sandbox that has crashed.
func (s startup) recoverOrBoot(ctx context.Context, started *v1.ActorStarted) error {
	defer s.folder.removeStaging()
	memory, err := s.memoryToRecover(ctx, s.actor, s.launchSpec)
	if err != nil && !s.actor.GetStatus().GetStartOptions().GetMayDropMemory() {
		return err
	}
	if memory != "" && s.folder.replaceCheckpoint(memory) == nil {
		started.Source = v1.ActorStarted_RECOVERED
		err := s.restore(ctx, started)
		if err == nil || ctx.Err() != nil {
			addLoss(started, recoveredLoss)
			return err
		}
		s.logger.Warn("the memory of the latest snapshot is of no use after the crash", zap.Error(err))
		s.kill()
		started.Source = v1.ActorStarted_UNSAVED
	}
	addLoss(started, crashLoss)
	return s.boot(ctx, started)
}

// accountForCrash completes the report on a suspend that has found no program and no memory.
// If the latest snapshot's memory still matches, it sets Recovered, and no new snapshot is needed.
func (r *runner) accountForCrash(ctx context.Context, actor *v1.Actor, stopped *v1.ReportActorRequest_Stopped) error {
	if actor.GetStatus().GetExecutionType() != v1.ExecutableSpec_SANDBOX {
		return nil
	}
	launchSpec, err := r.fetchLaunchSpec(ctx, actor)
	if err != nil || !launchSpec.GetTemplate().GetSpec().SuspendsMemory() {
		return err
	}
	defer r.folder.removeStaging()
	memory, err := r.memoryToRecover(ctx, actor, launchSpec)
	stopped.DataLoss = crashLoss
	if memory != "" {
		stopped.DataLoss, stopped.Recovered = recoveredLoss, true
	}
	return err
}

// memoryToRecover unpacks the latest snapshot into the staging directory, and returns its checkpoint if that matches
// the data directory and the volumes. Otherwise it returns "", with an error only if another try may find a match.
func (r *runner) memoryToRecover(ctx context.Context, actor *v1.Actor, launchSpec *v1.ActorBrief) (snapshots.Checkpoint, error) {
	if !launchSpec.GetRecoverable() {
		return "", nil
	}
	staging, latest := r.folder.staging(), launchSpec.GetLatest()
	data, memory := filepath.Join(staging, "data"), snapshots.Checkpoint(filepath.Join(staging, "checkpoint"))
	err := errors.Join(disk.RemoveAll(staging), os.MkdirAll(data, 0o700))
	if err == nil {
		err = r.restoreSnapshot(ctx, latest, data, memory)
	}
	same := false
	if err == nil {
		same, err = disk.SameTree(ctx, data, r.folder.data())
	}
	if same {
		same, err = r.sameVolumes(ctx, actor, launchSpec.GetTemplate(), memory)
	}
	switch {
	case same:
		return memory, nil
	case err == nil || apierr.Code(err) == v1.Error_DATA_LOSS:
		return "", nil
	default:
		return "", r.manager.snapshotError(fmt.Sprintf("comparing its data directory with snapshot %q", latest.GetMetadata().GetName()), err)
	}
}

func (r *runner) sameVolumes(ctx context.Context, actor *v1.Actor, template *v1.Template, memory snapshots.Checkpoint) (bool, error) {
	paths, err := r.manager.prepareVolumes(actor, template)
	if err != nil {
		return false, err
	}
	// Volumes that cannot be walked count as changed, or the newer data could never be saved.
	same, _ := volumesAmong(r.node.Name, paths).unchangedSince(ctx, string(memory))
	return same, ctx.Err()
}
