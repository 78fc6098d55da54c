package actor

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// stopPrevious comes before a restart or an upgrade drops the memory in the folder's checkpoint. It wakes the program
// in that memory and sends it SIGTERM, so that the new program finds all that the old one has to save.
// This happens on a copy, so the snapshot stays as it is for a revert.
func (s startup) stopPrevious(ctx context.Context, started *v1.ActorStarted) error {
	const notWoken = "the program from before could not be woken for its SIGTERM"
	if s.launchSpec.GetPrevious() == nil {
		addLoss(started, notWoken+", so it saved nothing more: its template has been deleted")
		return nil
	}
	if fits, err := s.memoryFitsVolumes(ctx); err != nil || !fits {
		addLoss(started, newerVolumesLoss+" for its SIGTERM")
		return err
	}
	status := s.actor.GetStatus()
	forced := status.GetStartOptions().GetMayDropMemory()
	previous := s.previous()
	release, err := previous.wake(ctx)
	defer release()
	if errors.Is(err, errFetchTimeout) && !forced {
		return err
	}
	if err != nil {
		// Either template may allow the memory to be dropped.
		refusal := previous.refuseToDropMemory(err)
		if ctx.Err() != nil || refusal != nil && s.refuseToDropMemory(err) != nil {
			return apierr.Precondition(notWoken+": %s", apierr.From(cmp.Or(refusal, err)).GetMessage())
		}
		addLoss(started, notWoken+", so it saved nothing more: "+apierr.From(err).GetMessage())
		return nil
	}
	if err := s.checkDatabases(); err != nil {
		addLoss(started, "the program from before may not have saved all: "+err.Error())
	}
	grace := s.program.run.Grace()
	killed, err := s.stop(ctx, 0)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return programError("from before could not be stopped: %v", err)
	}
	started.Killed = killed && grace > 0
	if started.GetKilled() && status.GetUpgrade().GetStarting() != "" && !forced {
		return programError("from before did not exit within %s of its SIGTERM, so it may not have saved all; "+
			"resume with `force` to go on without that", grace)
	}
	return nil
}

// wake launches the program in the folder's checkpoint. The caller must call release, also after an error.
func (s startup) wake(ctx context.Context) (release func(), err error) {
	s.paths, release, err = s.manager.fetchCode(ctx, s.launchSpec.GetBundle(), s.volumes)
	if err != nil {
		return func() {}, err
	}
	if err := s.fetchImage(ctx); err != nil {
		return release, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.manager.startTimeout(s.template))
	defer cancel()
	_, err = s.launch(ctx, v1.ActorStarted_SNAPSHOT, true)
	return release, err
}

// previous returns the startup of the program whose memory is in the latest snapshot. That program has its
// environment in its memory, so a secret or an env file that has been deleted since is no obstacle.
func (s startup) previous() startup {
	launchSpec := proto.CloneOf(s.launchSpec.GetPrevious())
	launchSpec.Confidences = cmp.Or(launchSpec.GetConfidences(), &v1.Confidences{})
	launchSpec.Confidences.Fault = ""
	template := proto.CloneOf(launchSpec.GetTemplate())
	template.Spec.Executable.Env, template.Spec.Executable.EnvFiles = nil, nil
	// It wakes under the limits that it had, which its memory may need.
	actor := proto.CloneOf(s.actor)
	actor.Status.Limits = s.launchSpec.GetLatest().GetSpec().GetLimits()
	return startup{runner: s.runner, actor: actor, launchSpec: launchSpec, template: template, volumes: s.volumes, noWarmSandbox: true}
}
