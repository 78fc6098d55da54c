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

// A wake is decided here. wake is the router's command and resume is a caller's. Either asks placement.Find for a
// worker, and logs ActorPlaced or leaves the actor in the queue for a slot. The placer sends placeWaiting for those.
// The worker then starts the program and reports that, which recordStart logs.

// wake is the resume that a request, a hold or a wake time asks for. Unlike a caller's, it respects the back-off after a crash.
func wake(d decider, request *v1.ResumeActorRequest) (decision.Outcome, error) {
	if d.staysCrashed() {
		return d.wrongState("it has crashed, and its template keeps it CRASHED until it is resumed or reverted")
	}
	if retry := d.status.GetRetryTime().AsTime(); d.Time.Before(retry) && d.status.GetGoal() != v1.Actor_RUNNING {
		return decision.Outcome{}, apierr.New(v1.Error_UNAVAILABLE, "%s keeps crashing, and is not woken before %s",
			d.Ref, retry.Format(time.RFC3339))
	}
	return resume(d, request)
}

// resume makes RUNNING the actor's goal. An actor at rest is placed at once, or waits for a slot for as long as the
// request's `wait`.
func resume(d decider, request *v1.ResumeActorRequest) (outcome decision.Outcome, err error) {
	if err := placement.CheckTenant(d.state, d.actor); err != nil {
		return decision.Outcome{}, err
	}
	wait := request.GetWait().AsDuration()
	booting := d.status.GetStartOptions().GetBoot()
	requested := &v1.ActorResumeRequested{
		Time:         timestamppb.New(d.Time),
		SlotDeadline: d.status.GetSlotDeadline(),
		Forced:       request.GetForce() || d.status.GetForced(),
		Boot:         request.GetBoot() || booting,
	}
	// A second resume may lengthen the wait for a slot, but never cuts it short.
	if requested.GetSlotDeadline().AsTime().Before(d.Time.Add(wait)) {
		requested.SlotDeadline = timestamppb.New(d.Time.Add(wait))
	}
	if requested.GetSlotDeadline() != d.status.GetSlotDeadline() ||
		requested.GetForced() != d.status.GetForced() || requested.GetBoot() != booting {
		outcome = d.Record(requested)
	}
	switch d.status.GetState() {
	case v1.Actor_DELETING:
		return d.wrongState("it cannot be resumed")
	case v1.Actor_RUNNING, v1.Actor_RESUMING:
		outcome = decision.Outcome{}
	case v1.Actor_SUSPENDED, v1.Actor_CRASHED, v1.Actor_PAUSED:
		outcome, err = d.placeOrQueue(outcome, requested, wait > 0)
		if err != nil {
			return decision.Outcome{}, err
		}
	default:
		// What is under way ends first; then the actor waits for a slot like any other.
	}
	outcome.Details = &v1.ActorReply{Resumed: new(d.status.GetState() != v1.Actor_RUNNING)}
	return outcome, nil
}

// placeOrQueue places the actor if a worker has room and no other actor is waiting. Otherwise it writes the reason for the
// wait into requested, or refuses if the actor may not wait.
func (d decider) placeOrQueue(outcome decision.Outcome, requested *v1.ActorResumeRequested, mayWait bool) (decision.Outcome, error) {
	result := placement.Find(d.state, d.actor, requested.GetForced())
	switch {
	case result.WorkerDown:
		return outcome, apierr.Because(v1.Error_WORKER_DOWN, "", apierr.Precondition("%s cannot resume: %s", d.Ref, result.Refusal))
	case result.Final:
		return outcome, apierr.Precondition("%s cannot resume: %s", d.Ref, result.Refusal)
	case result.Refusal != "" && !mayWait:
		return outcome, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s cannot resume: %s", d.Ref, result.Refusal)
	case result.Refusal != "":
		requested.Message = "waiting for a slot: " + result.Refusal
		return outcome, nil
	case mayWait && d.state.QueueLength() > 0:
		// The slot may have been freed for an actor that is waiting. Only the placer knows their order.
		requested.Message = "waiting for a slot, behind other actors"
		return outcome, nil
	}
	return d.place(outcome, result, requested.GetBoot(), requested.GetForced()), nil
}

// placeWaiting places an actor that waits for a slot, or gives up at its deadline. Until then it returns RESOURCE_EXHAUSTED.
func placeWaiting(d decider, _ *v1.PlaceActorRequest) (decision.Outcome, error) {
	if !d.status.WaitsForSlot() {
		return decision.Outcome{}, nil
	}
	switch result := placement.Find(d.state, d.actor, d.status.GetForced()); {
	case result.Refusal == "":
		return d.place(decision.Outcome{}, result, d.status.GetStartOptions().GetBoot(), d.status.GetForced()), nil
	case d.Time.Before(d.status.GetSlotDeadline().AsTime()):
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s", result.Refusal)
	default:
		return d.Record(&v1.ActorResumeAbandoned{Message: "gave up waiting for a slot: " + result.Refusal}), nil
	}
}

// place logs where the actor starts, and what it loses by starting there. If it has to move, it is suspended first.
func (d decider) place(outcome decision.Outcome, result placement.Result, boot, forced bool) decision.Outcome {
	if result.Move {
		return outcome.And(d.Ref, d.suspendStarted())
	}
	placed := &v1.ActorPlaced{
		Worker:   result.Worker.GetMetadata().GetName(),
		Attempt:  d.nextAttempt(),
		Reserved: result.Needs,
		Limits:   result.Limits,
	}
	staysPut := d.status.GetUnsavedOn() == placed.GetWorker()
	options := &v1.StartOptions{
		Boot:           boot,
		MayDropMemory:  forced,
		MayDropUnsaved: staysPut && placement.MayDropUnsaved(d.state, d.actor, forced),
	}
	if proto.Size(options) > 0 {
		placed.Options = options
	}
	d.noteColdBoot(placed)
	var losses []string
	if d.status.HasUnsavedWork() && !staysPut {
		losses = append(losses, fmt.Sprintf("it went on without the work since %s, which was left on worker %q",
			d.lastSave(), d.status.GetUnsavedOn()))
		outcome = outcome.Then(d.pinForLoss(d.status.GetLatestSnapshot()))
	}
	for i, volume := range d.state.TemplateOf(d.actor).GetSpec().GetVolumes() {
		before := d.status.GetVolumes()[i]
		now := &v1.VolumeStatus{
			Name:   volume.GetName(),
			State:  before.GetState(),
			Shared: placement.ClassOf(result.Worker, volume).GetShared(),
		}
		if before.GetState() == v1.VolumeStatus_CREATED && !before.GetShared() && d.status.GetVolumeWorker() != placed.GetWorker() {
			now.State = v1.VolumeStatus_PENDING
			losses = append(losses, fmt.Sprintf("volume %q starts empty; its files are on worker %q",
				volume.GetName(), d.status.GetVolumeWorker()))
		}
		placed.Volumes = append(placed.Volumes, now)
	}
	placed.DataLoss = strings.Join(losses, "; ")
	return outcome.And(d.Ref, placed)
}

func (d decider) lastSave() string {
	name := d.status.GetLatestSnapshot()
	if name == "" {
		return "the actor was made"
	}
	taken := d.state.Snapshot(d.Ref.Tenant, name).GetMetadata().GetCreateTime().AsTime()
	return fmt.Sprintf("snapshot %q of %s", name, taken.Format(time.RFC3339))
}

// recordStart logs that the program has started. It sets the times of the next snapshot and the next count of usage, and
// pins the last good snapshot if work was lost.
func (p Policy) recordStart(d decider, started *v1.ActorStarted) decision.Outcome {
	started.NextSaveTime, started.NextCountTime = nil, p.nextCount(d)
	if age := d.maxUnsavedAge(); age > 0 {
		started.NextSaveTime = d.in(age)
	}
	if started.GetKilled() {
		started.DataLoss = killedLoss
	}
	if started.GetDataLoss() == "" {
		return p.consumeWakeTime(d, d.Record(started))
	}
	lastGood := d.status.GetLatestSnapshot()
	if started.GetSource() == v1.ActorStarted_SNAPSHOT {
		lastGood = d.newestWithMemory()
	}
	started.DataLoss = withPinnedSnapshot(started.GetDataLoss(), lastGood)
	return p.consumeWakeTime(d, d.pinForLoss(lastGood).And(d.Ref, started))
}
