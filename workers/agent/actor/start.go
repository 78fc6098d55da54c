package actor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// startup holds what one attempt needs to get a ready program.
type startup struct {
	*runner
	actor      *v1.Actor
	launchSpec *v1.ActorBrief
	// template is that of the launch spec, with the actor's own variables added.
	template *v1.Template
	// volumes are the actor's volumes, and paths has the template's code too.
	volumes, paths []launch.Path
	// noWarmSandbox is set for the retry after a warm sandbox has failed.
	noWarmSandbox bool
}

// start returns once there is a ready program. It starts from the first of these that the actor has:
// its data on this worker, its latest snapshot, its template's golden snapshot, a prestart, an empty directory.
func (r *runner) start(ctx context.Context, actor *v1.Actor) (*v1.ActorStarted, error) {
	s, err := r.newStartup(ctx, actor)
	if err != nil {
		return nil, err
	}
	status, options := actor.GetStatus(), actor.GetStatus().GetStartOptions()
	switch {
	case r.hasNewestData(actor):
		return s.fromFolder(ctx)
	case status.GetUnsavedOn() == r.node.Name && !options.GetMayDropUnsaved() && !options.GetMayDropMemory():
		return nil, apierr.Precondition("%s", dataGone)
	}
	done := r.manager.prestarts.yield()
	defer done()
	switch latest := s.launchSpec.GetLatest(); {
	case latest != nil:
		return s.fromSnapshot(ctx, latest, v1.ActorStarted_SNAPSHOT)
	case options.GetBoot():
	case s.launchSpec.GetGolden() != nil:
		started, err := s.fromSnapshot(ctx, s.launchSpec.GetGolden(), v1.ActorStarted_GOLDEN)
		if err == nil || ctx.Err() != nil {
			return started, err
		}
		r.kill()
		r.logger.Warn("the golden snapshot is of no use here, so the program starts afresh; prepare the template again", zap.Error(err))
	default:
		return s.firstStart(ctx)
	}
	return s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
}

// newStartup fetches the launch spec, the code and the image, and makes the volumes.
func (r *runner) newStartup(ctx context.Context, actor *v1.Actor) (s startup, _ error) {
	launchSpec, err := r.fetchLaunchSpec(ctx, actor)
	if err != nil {
		return s, err
	}
	if launchSpec.GetTemplate() == nil {
		return s, apierr.New(v1.Error_ABORTED, "the actor has been deleted")
	}
	if unresolved := launchSpec.GetConfidences().GetFault(); unresolved != "" {
		return s, programError("did not start: %s", unresolved)
	}
	s = startup{runner: r, actor: actor, launchSpec: launchSpec, template: withActorEnv(launchSpec)}
	if s.volumes, err = r.manager.prepareVolumes(actor, s.template); err != nil {
		return s, err
	}
	if s.paths, err = r.pinCode(ctx, launchSpec.GetBundle(), s.volumes); err != nil {
		return s, err
	}
	return s, s.fetchImage(ctx)
}

// fetchImage comes before the launch, so that the download does not count against the start timeout.
func (s startup) fetchImage(ctx context.Context) error {
	err := s.node.Launcher.FetchImage(ctx, s.launchOptions(ctx))
	switch {
	case err == nil || s.template.GetSpec().GetExecutable().GetExecutionType() != v1.ExecutableSpec_SANDBOX:
		return nil // a sandbox that is only a fallback may not be needed
	case errors.Is(err, image.ErrUnavailable):
		return startError{programError("did not start: %v", err), errFetchTimeout}
	default:
		return programError("did not start: %v", err)
	}
}

// fromFolder starts over the data directory that is on the worker, with its checkpoint if it has one.
func (s startup) fromFolder(ctx context.Context) (*v1.ActorStarted, error) {
	if err := s.checkFilledDisk(); err != nil {
		return nil, err
	}
	started := &v1.ActorStarted{
		Source:      v1.ActorStarted_UNSAVED,
		DataAttempt: s.actor.GetStatus().GetDataAttempt(),
		Killed:      s.folder.has(markerKilled),
	}
	switch checkpoint := s.folder.checkpoint(); {
	case checkpoint.Exists() && checkpoint.Verify() == nil:
		started.Source = v1.ActorStarted_CHECKPOINT
		return started, s.restoreOrBoot(ctx, started)
	case checkpoint.Exists():
		addLoss(started, "its memory was damaged on the worker's disk, so the program started afresh over its data directory")
	case s.template.GetSpec().SuspendsMemory():
		return started, s.recoverOrBoot(ctx, started)
	}
	return started, s.boot(ctx, started)
}

// fromSnapshot starts over a new data directory, which is empty if the snapshot is nil.
// If a warm sandbox fails, it begins again without one, since that may have damaged the directory.
func (s startup) fromSnapshot(ctx context.Context, snapshot *v1.Snapshot, source v1.ActorStarted_Source) (*v1.ActorStarted, error) {
	started, err := s.unpackAndRun(ctx, snapshot, source)
	if !errors.Is(err, launch.ErrInWarmSandbox) {
		return started, err
	}
	s.logger.Warn("the wake is tried again without a warm sandbox", zap.Error(err))
	s.noWarmSandbox = true
	return s.unpackAndRun(ctx, snapshot, source)
}

func (s startup) unpackAndRun(ctx context.Context, snapshot *v1.Snapshot, source v1.ActorStarted_Source) (*v1.ActorStarted, error) {
	name, spec := snapshot.GetMetadata().GetName(), s.template.GetSpec()
	started, err := s.resetFolder(source, s.launchSpec.GetLogs(), func(dir string) error {
		if snapshot == nil {
			return nil
		}
		if err := s.restoreSnapshot(ctx, snapshot, dir, s.folder.checkpoint()); err != nil {
			return markFetchTimeout(s.manager.snapshotError(fmt.Sprintf("restoring snapshot %q", name), err), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	hasMemory := includesMemory(snapshot)
	sameProgram := !s.actor.GetStatus().GetStartOptions().GetColdBoot() &&
		snapshot.GetSpec().GetTemplateUid() == s.template.GetMetadata().GetUid()
	switch {
	case source == v1.ActorStarted_GOLDEN:
		return started, s.restore(ctx, started)
	case hasMemory && sameProgram:
		return started, s.restoreOrBoot(ctx, started)
	case hasMemory:
		if err := s.stopPrevious(ctx, started); err != nil {
			return nil, err
		}
	case sameProgram && spec.SuspendsMemory() && spec.GetExecutable().NeedsSandbox():
		addLoss(started, fmt.Sprintf("snapshot %q has no memory, so the program started afresh over its data directory", name))
	}
	return started, s.boot(ctx, started)
}

// resetFolder empties the folder, except for the logs, and has fill make the attempt's data directory.
func (s startup) resetFolder(source v1.ActorStarted_Source, kept *v1.KeptLogs, fill func(dir string) error) (*v1.ActorStarted, error) {
	status := s.actor.GetStatus()
	started := &v1.ActorStarted{Source: source, DataAttempt: status.GetAttempt()}
	if status.GetUnsavedOn() == s.node.Name && status.HasUnsavedWork() {
		addLoss(started, "the data directory was gone from the worker, so the work since the latest snapshot is lost")
	}
	if !s.salvageIfUnsaved() {
		return nil, errors.New("the worker cannot set older data of the actor aside; its log says why")
	}
	if err := s.clearFolder(kept); err != nil {
		return nil, err
	}
	// It is filled under another name, so that a data directory is never half restored.
	partial := s.folder.data() + ".partial"
	info := dataInfo{Template: s.actor.CurrentTemplate(), TemplateUID: s.template.GetMetadata().GetUid(), Attempt: started.GetDataAttempt()}
	if err := errors.Join(os.MkdirAll(partial, 0o700), s.folder.writeDataInfo(s.actor, info)); err != nil {
		return nil, err
	}
	if err := fill(partial); err != nil {
		return nil, err
	}
	return started, os.Rename(partial, s.folder.data())
}

// restoreOrBoot goes on from the memory in the folder's checkpoint. It drops that memory and boots
// only if the template or the caller has allowed it, or if going on would lose writes.
func (s startup) restoreOrBoot(ctx context.Context, started *v1.ActorStarted) error {
	fits, err := s.memoryFitsVolumes(ctx)
	if err != nil {
		return err
	}
	if !fits {
		addLoss(started, newerVolumesLoss+", and the program started afresh")
		return s.boot(ctx, started)
	}
	err = s.restore(ctx, started)
	if err == nil || ctx.Err() != nil || errors.Is(err, launch.ErrInWarmSandbox) {
		return err
	}
	if errors.Is(err, errMovedDatabase) {
		started.Killed, _ = s.stop(s.node.Graceful, 0) // the next launch ends what is left
		addLoss(started, "the program was stopped and started afresh over its data directory: "+err.Error())
		return s.boot(ctx, started)
	}
	if refusal := s.refuseToDropMemory(err); refusal != nil {
		// The restore has consumed the only copy of this memory, so the program is saved again although it is not ready.
		if started.GetSource() == v1.ActorStarted_CHECKPOINT && s.program.hasMemory() {
			return cmp.Or(s.checkpoint(ctx), refusal)
		}
		return refusal
	}
	s.kill()
	addLoss(started, "its memory is dropped, and it started afresh over its data directory: "+apierr.From(err).GetMessage())
	return s.boot(ctx, started)
}

// memoryFitsVolumes reports whether the memory in the folder's checkpoint may go on over the actor's volumes.
// If that cannot be told, only a forced resume goes on without the memory.
func (s startup) memoryFitsVolumes(ctx context.Context) (bool, error) {
	limited, cancel := context.WithTimeout(ctx, s.manager.config.Timeouts.Snapshot)
	defer cancel()
	fits, err := volumesAmong(s.node.Name, s.volumes).fit(limited, s.actor, string(s.folder.checkpoint()))
	if err == nil || ctx.Err() != nil {
		return fits, err
	}
	return false, s.refuseToDropMemory(apierr.Precondition("%v", err))
}

// refuseToDropMemory takes the cause of a failed restore. It returns nil if the memory may be given up, and otherwise the start's error.
func (s startup) refuseToDropMemory(cause error) error {
	byTemplate := errors.Is(cause, sandbox.ErrMismatch) && s.template.GetSpec().GetSnapshots().GetOnMismatch() == v1.SnapshotPolicy_COLD_BOOT
	if byTemplate || s.actor.GetStatus().GetStartOptions().GetMayDropMemory() {
		return nil
	}
	return apierr.New(apierr.Code(cause),
		"%s; mend that or select another worker, or resume with `force` to start it afresh over its data directory",
		apierr.From(cause).GetMessage())
}

// addLoss adds to what the start's report tells the user has been lost.
func addLoss(started *v1.ActorStarted, loss string) {
	started.DataLoss = strings.TrimPrefix(started.GetDataLoss()+"; "+loss, "; ")
}
