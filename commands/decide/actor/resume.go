package actor

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// wake is a resume that a request asks for, and no person.
func wake(s subject, request *v1.ResumeActorRequest) (decision.Outcome, error) {
	if s.staysCrashed() {
		return s.wrongState("it has crashed, and its template has it stay so until it is resumed or reverted")
	}
	if retry := s.status.GetRetryTime().AsTime(); s.Time.Before(retry) && s.status.GetGoal() != v1.Actor_RUNNING {
		return decision.Outcome{}, apierr.New(v1.Error_UNAVAILABLE, "%s keeps crashing, and is not woken before %s", s.Ref, retry.Format(time.RFC3339))
	}
	return resume(s, request)
}

// staysCrashed holds also while a drain saves the data of such an actor.
func (s subject) staysCrashed() bool {
	return s.hasCrashed() && s.state.TemplateOf(s.actor).GetSpec().GetOnCrash() == v1.TemplateSpec_STAY_CRASHED
}

func resume(s subject, request *v1.ResumeActorRequest) (outcome decision.Outcome, err error) {
	if err := placement.CheckTenant(s.state, s.actor); err != nil {
		return decision.Outcome{}, err
	}
	wait := request.GetWait().AsDuration()
	booting := s.status.GetStartOptions().GetBoot()
	requested := &v1.ActorResumeRequested{Time: timestamppb.New(s.Time), SlotDeadline: s.status.GetSlotDeadline(), Forced: request.GetForce() || s.status.GetForced(), Boot: request.GetBoot() || booting}
	// A second resume may lengthen the wait for a slot, but never cuts it short.
	if requested.GetSlotDeadline().AsTime().Before(s.Time.Add(wait)) {
		requested.SlotDeadline = timestamppb.New(s.Time.Add(wait))
	}
	if requested.GetSlotDeadline() != s.status.GetSlotDeadline() || requested.GetForced() != s.status.GetForced() || requested.GetBoot() != booting {
		outcome = s.Record(requested)
	}
	switch s.status.GetState() {
	case v1.Actor_DELETING:
		return s.wrongState("it cannot be resumed")
	case v1.Actor_RUNNING, v1.Actor_RESUMING:
		outcome = decision.Outcome{}
	case v1.Actor_SUSPENDED, v1.Actor_CRASHED, v1.Actor_PAUSED:
		if outcome, err = s.placeOrQueue(outcome, requested, wait > 0); err != nil {
			return decision.Outcome{}, err
		}
	default:
		// What is under way ends first; then the actor waits for a slot like any other.
	}
	outcome.Details = &v1.ActorReply{Resumed: new(s.status.GetState() != v1.Actor_RUNNING)}
	return outcome, nil
}

// placeOrQueue completes requested with the reason for a wait.
func (s subject) placeOrQueue(outcome decision.Outcome, requested *v1.ActorResumeRequested, mayWait bool) (decision.Outcome, error) {
	verdict := placement.Find(s.state, s.actor, requested.GetForced())
	switch {
	case verdict.WorkerDown:
		return outcome, apierr.Because(v1.Error_WORKER_DOWN, "", apierr.Precondition("%s cannot resume: %s", s.Ref, verdict.Refusal))
	case verdict.Final:
		return outcome, apierr.Precondition("%s cannot resume: %s", s.Ref, verdict.Refusal)
	case verdict.Refusal != "" && !mayWait:
		return outcome, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s cannot resume: %s", s.Ref, verdict.Refusal)
	case verdict.Refusal != "":
		requested.Message = "waiting for a slot: " + verdict.Refusal
		return outcome, nil
	case mayWait && s.state.QueueLength() > 0:
		// The slot may have been freed for one of them. The placer knows their order.
		requested.Message = "waiting for a slot, behind other actors"
		return outcome, nil
	}
	return s.place(outcome, verdict, requested.GetBoot(), requested.GetForced()), nil
}

// placeWaiting returns RESOURCE_EXHAUSTED while the actor has to go on waiting.
func placeWaiting(s subject, _ *v1.PlaceActorRequest) (decision.Outcome, error) {
	if !s.status.WaitsForSlot() {
		return decision.Outcome{}, nil
	}
	switch verdict := placement.Find(s.state, s.actor, s.status.GetForced()); {
	case verdict.Refusal == "":
		return s.place(decision.Outcome{}, verdict, s.status.GetStartOptions().GetBoot(), s.status.GetForced()), nil
	case s.Time.Before(s.status.GetSlotDeadline().AsTime()):
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s", verdict.Refusal)
	default:
		return s.Record(&v1.ActorResumeAbandoned{Message: "gave up waiting for a slot: " + verdict.Refusal}), nil
	}
}

func (s subject) place(outcome decision.Outcome, verdict placement.Verdict, boot, forced bool) decision.Outcome {
	if verdict.Move {
		return outcome.And(s.Ref, s.suspendStarted())
	}
	placed := &v1.ActorPlaced{Worker: verdict.Worker.GetMetadata().GetName(), Attempt: s.nextAttempt(), Reserved: verdict.Needs, Limits: verdict.Limits}
	staysPut := s.status.GetUnsavedOn() == placed.GetWorker()
	options := &v1.StartOptions{Boot: boot, MayDropMemory: forced, MayDropUnsaved: staysPut && placement.MayDropUnsaved(s.state, s.actor, forced)}
	if proto.Size(options) > 0 {
		placed.Options = options
	}
	s.noteColdBoot(placed)
	var losses []string
	if s.status.HasUnsavedWork() && !staysPut {
		losses = append(losses, fmt.Sprintf("it went on without the work since %s, which was left on worker %q", s.lastSave(), s.status.GetUnsavedOn()))
		outcome = outcome.Then(s.pinForLoss(s.status.GetLatestSnapshot()))
	}
	for i, volume := range s.state.TemplateOf(s.actor).GetSpec().GetVolumes() {
		before := s.status.GetVolumes()[i]
		now := &v1.VolumeStatus{Name: volume.GetName(), State: before.GetState(), Shared: placement.ClassOf(verdict.Worker, volume).GetShared()}
		if before.GetState() == v1.VolumeStatus_CREATED && !before.GetShared() && s.status.GetVolumeWorker() != placed.GetWorker() {
			now.State = v1.VolumeStatus_PENDING
			losses = append(losses, fmt.Sprintf("volume %q starts empty; its files are on worker %q", volume.GetName(), s.status.GetVolumeWorker()))
		}
		placed.Volumes = append(placed.Volumes, now)
	}
	placed.DataLoss = strings.Join(losses, "; ")
	return outcome.And(s.Ref, placed)
}

func (s subject) lastSave() string {
	name := s.status.GetLatestSnapshot()
	if name == "" {
		return "the actor was made"
	}
	return fmt.Sprintf("snapshot %q of %s", name, s.state.Snapshot(s.Ref.Tenant, name).GetMetadata().GetCreateTime().AsTime().Format(time.RFC3339))
}
