package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/snapshots"
)

// A sandbox that has crashed leaves only its data directory. If that is still as in its latest
// snapshot, the snapshot's memory fits it. If it has changed, the newer data outranks the older memory.
const (
	recoveredLoss = "it crashed, and went on from the memory in its latest snapshot, since its data directory had not changed"
	crashLoss     = "its memory was lost in a crash, so the program starts afresh over its data directory"
)

// recoverOrBoot starts a sandbox that has crashed.
func (s starter) recoverOrBoot(ctx context.Context, started *v1.ActorStarted) error {
	defer func() { _ = disk.RemoveAll(s.folder.aside()) }() // or else with the next snapshot
	memory, err := s.memoryToRecover(ctx, s.actor, s.brief)
	if err != nil && !s.actor.GetStatus().GetStartOptions().GetMayDropMemory() {
		return err
	}
	if memory != "" && errors.Join(os.RemoveAll(string(s.folder.checkpoint())), os.Rename(string(memory), string(s.folder.checkpoint()))) == nil {
		started.Source = v1.ActorStarted_RECOVERED
		if err = s.run(ctx, started, true); err == nil || ctx.Err() != nil {
			noteLoss(started, recoveredLoss)
			return err
		}
		s.logger.Warn("the memory of the latest snapshot is of no use after the crash", zap.Error(err))
		s.kill()
		started.Source = v1.ActorStarted_UNSAVED
	}
	noteLoss(started, crashLoss)
	return s.run(ctx, started, false)
}

// accountForCrash completes the report on a suspend that has found no program and no memory.
func (t *tender) accountForCrash(ctx context.Context, actor *v1.Actor, stopped *v1.ReportActorRequest_Stopped) error {
	if actor.GetStatus().GetExecutionType() != v1.ExecutableSpec_SANDBOX {
		return nil
	}
	brief, err := t.agent.config.Server.Brief(ctx, kinds.RefOf(actor), t.uid)
	if err != nil || !brief.GetTemplate().GetSpec().SuspendsMemory() {
		return err
	}
	defer func() { _ = disk.RemoveAll(t.folder.aside()) }() // or else with the folder
	memory, err := t.memoryToRecover(ctx, actor, brief)
	stopped.DataLoss = crashLoss
	if memory != "" {
		stopped.DataLoss, stopped.Recovered = recoveredLoss, true
	}
	return err
}

// memoryToRecover unpacks the latest snapshot aside, and returns its checkpoint if that fits the data
// directory and the volumes. It returns an error only if another try may find out.
func (t *tender) memoryToRecover(ctx context.Context, actor *v1.Actor, brief *v1.ActorBrief) (snapshots.Checkpoint, error) {
	if !brief.GetRecoverable() {
		return "", nil
	}
	data, memory := filepath.Join(t.folder.aside(), "data"), snapshots.Checkpoint(filepath.Join(t.folder.aside(), "checkpoint"))
	err := errors.Join(disk.RemoveAll(t.folder.aside()), os.MkdirAll(data, 0o700))
	if err == nil {
		err = t.restore(ctx, brief.GetLatest(), data, memory)
	}
	same := false
	if err == nil {
		same, err = disk.SameTree(ctx, data, t.folder.data())
	}
	if same {
		same, err = t.sameVolumes(ctx, actor, brief.GetTemplate(), memory)
	}
	switch {
	case same:
		return memory, nil
	case err == nil || apierr.Code(err) == v1.Error_DATA_LOSS:
		return "", nil
	default:
		return "", t.agent.snapshotFault(fmt.Sprintf("comparing its data directory with snapshot %q", brief.GetLatest().GetMetadata().GetName()), err)
	}
}

func (t *tender) sameVolumes(ctx context.Context, actor *v1.Actor, template *v1.Template, memory snapshots.Checkpoint) (bool, error) {
	paths, err := t.agent.prepareVolumes(actor, template)
	if err != nil {
		return false, err
	}
	return volumesAmong(paths).fit(ctx, actor, string(memory))
}
