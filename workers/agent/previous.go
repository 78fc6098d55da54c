package agent

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// stopPrevious comes before a restart or an upgrade drops the memory in the folder's checkpoint. It wakes
// that program and gives it its SIGTERM, so that the new one finds all that it has to save. This happens
// on a copy, so the snapshot stays as it is for a revert.
func (s starter) stopPrevious(ctx context.Context, started *v1.ActorStarted) error {
	const unsaved = "the program from before could not be woken for its SIGTERM, so it saved nothing more: "
	if s.brief.GetPrevious() == nil {
		noteLoss(started, unsaved+"its template has been deleted")
		return nil
	}
	if fits, err := s.fitsVolumes(ctx); err != nil || !fits {
		noteLoss(started, newerVolumesLoss+" for its SIGTERM")
		return err
	}
	old := s.previous()
	release, err := old.wake(ctx)
	defer release()
	if errors.Is(err, errFetchTimeout) && !s.actor.GetStatus().GetStartOptions().GetMayDropMemory() {
		return err
	}
	if err != nil {
		if refusal := old.mayDropMemory(err); ctx.Err() != nil || refusal != nil && s.mayDropMemory(err) != nil {
			return apierr.Precondition("the program from before could not be woken for its SIGTERM: %s", apierr.From(cmp.Or(refusal, err)).GetMessage())
		}
		noteLoss(started, unsaved+apierr.From(err).GetMessage())
		return nil
	}
	if err := s.movedDatabase(); err != nil {
		noteLoss(started, "the program from before may not have saved all: "+err.Error())
	}
	grace, status := s.program.run.Grace(), s.actor.GetStatus()
	killed, err := s.stop(ctx, 0)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return programFault("from before could not be stopped: %v", err)
	}
	started.Killed = killed && grace > 0
	if started.GetKilled() && status.GetUpgrade().GetStarting() != "" && !status.GetStartOptions().GetMayDropMemory() {
		return programFault("from before did not exit within %s of its SIGTERM, so it may not have saved all; resume with `force` to go on without that", grace)
	}
	return nil
}

// wake restores the program in the folder's checkpoint. The caller must call release, also after an error.
func (s starter) wake(ctx context.Context) (release func(), err error) {
	if s.paths, release, err = s.agent.fetchCode(ctx, s.brief.GetBundle(), s.volumes); err != nil {
		return func() {}, err
	}
	if err := s.fetchImage(ctx); err != nil {
		return release, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.agent.startTimeout(s.template))
	defer cancel()
	_, err = s.launch(ctx, true, v1.ActorStarted_SNAPSHOT)
	return release, err
}

// previous is the starter of the program from before. That has its environment in its memory, so
// a secret or an env file that has gone since is no obstacle.
func (s starter) previous() starter {
	brief := proto.CloneOf(s.brief.GetPrevious())
	brief.Confidences = cmp.Or(brief.GetConfidences(), &v1.Confidences{})
	brief.Confidences.Fault = ""
	template := proto.CloneOf(brief.GetTemplate())
	template.Spec.Executable.Env, template.Spec.Executable.EnvFiles = nil, nil
	// It wakes under the limits that it had, which its memory may need.
	actor := proto.CloneOf(s.actor)
	actor.Status.Limits = s.brief.GetLatest().GetSpec().GetLimits()
	return starter{tender: s.tender, actor: actor, brief: brief, template: template, volumes: s.volumes, noSpare: true}
}
