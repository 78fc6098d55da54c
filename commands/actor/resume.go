package actor

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/selector"
)

func resume(s subject, request *v1.ResumeActorRequest) (decision.Outcome, error) {
	wait := request.GetWait().AsDuration()
	requested := &v1.ActorResumeRequested{SlotDeadline: timestamppb.New(s.Time.Add(wait))}
	var outcome decision.Outcome
	// A second resume may lengthen the wait for a slot, but never cuts it short.
	if s.status.GetGoal() != v1.Actor_RUNNING || s.status.GetSlotDeadline().AsTime().Before(s.Time.Add(wait)) {
		outcome = s.Record(requested)
	}
	switch s.status.GetState() {
	case v1.Actor_DELETING:
		return s.wrongState("it cannot be resumed")
	case v1.Actor_RUNNING, v1.Actor_RESUMING:
		outcome = decision.Outcome{}
	case v1.Actor_SUSPENDING:
		// The suspend ends first; then the actor waits for a slot like any other.
	default:
		worker, refusal := s.findSlot()
		if worker != "" {
			outcome = outcome.And(s.Ref, &v1.ActorPlaced{Worker: worker, Attempt: s.nextAttempt()})
		} else if wait == 0 {
			return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s cannot resume: %s", s.Ref, refusal)
		}
	}
	outcome.Details = &v1.ActorReply{Resumed: new(s.status.GetState() != v1.Actor_RUNNING)}
	return outcome, nil
}

// placeWaiting returns RESOURCE_EXHAUSTED while the actor has to go on waiting.
func placeWaiting(s subject, _ *v1.PlaceActorRequest) (decision.Outcome, error) {
	if !s.status.WaitsForSlot() {
		return decision.Outcome{}, nil
	}
	worker, refusal := s.findSlot()
	switch {
	case worker != "":
		return s.Record(&v1.ActorPlaced{Worker: worker, Attempt: s.nextAttempt()}), nil
	case s.Time.Before(s.status.GetSlotDeadline().AsTime()):
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s", refusal)
	default:
		return s.Record(&v1.ActorResumeAbandoned{Message: "gave up waiting for a slot: " + refusal}), nil
	}
}

// findSlot returns the eligible worker with the most free slots, or why there is none.
func (s subject) findSlot() (worker, refusal string) {
	wanted := selector.Equal(s.actor.GetSpec().GetWorkerSelector().GetMatchLabels())
	// Elsewhere the actor would wake from older state than it has.
	keeper := s.status.GetUnsavedOn()
	slots, mostFree := 0, 0
	for _, candidate := range s.state.ActiveWorkers() {
		name, offered := candidate.GetMetadata().GetName(), int(candidate.GetSpec().GetSlots())
		if keeper != "" && name != keeper || !wanted.Matches(candidate.GetMetadata().GetLabels()) {
			continue
		}
		slots += offered
		if free := offered - s.state.UsedSlots(name); free > mostFree {
			worker, mostFree = name, free
		}
	}
	switch {
	case worker != "":
		return worker, ""
	case slots > 0:
		return "", fmt.Sprintf("no slot is free, of %d; suspend another actor or add slots", slots)
	case keeper != "":
		return "", fmt.Sprintf("its newest data is on worker %q, which offers it no slot", keeper)
	case !wanted.Empty():
		return "", fmt.Sprintf("no worker with slots matches the selector %q", wanted)
	default:
		return "", "no worker offers slots; start the server with --slots"
	}
}
