package views

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// SavingActors returns the actors of which a snapshot is being written.
func (s State) SavingActors() []*v1.Actor { return listed[*v1.Actor](s, kinds.Actor, beingSaved) }

// ActorsToSaveOn returns the crashed actors whose snapshots have waited for a worker's return.
func (s State) ActorsToSaveOn(worker string) []kinds.Ref {
	return s.Listed(kinds.Actor, toSaveOn(worker))
}

const beingSaved Mark = "saving"

func toSaveOn(worker string) Mark { return "unsaved/" + onWorker(worker) }

// withUpkeep adds what goes on beside an actor's life cycle: its schedule, its snapshots and its usage.
func withUpkeep(fold Fold) Fold {
	life, lifeMarks := fold.Apply, fold.Marks
	fold.Apply = func(current kinds.Object, event proto.Message) (next kinds.Object, deleted bool, err error) {
		before, _ := current.(*v1.Actor)
		attempt, now := before.GetStatus().GetAttempt(), before.GetMetadata().GetUpdateTime()
		if next = current; before == nil || !slices.Contains(upkeepLife[kinds.TypeOf(event)], before.GetStatus().GetState()) {
			next, deleted, err = life(current, event)
		}
		if actor, ok := next.(*v1.Actor); ok && err == nil {
			s := actor.GetStatus()
			schedule(s, event)
			save(s, event, s.GetAttempt() != attempt, now)
			retain(s, event)
			meter(s, event, now)
		}
		return next, deleted, err
	}
	fold.Marks = func(object kinds.Object) Marks {
		marks := lifeMarks(object)
		actor, _ := object.(*v1.Actor)
		status := actor.GetStatus()
		if due := status.NextDue(); due != nil {
			marks.Listed = append(marks.Listed, dueAt(due))
		}
		if status.GetPendingSnapshot() != "" || status.SalvageWorker() != "" {
			marks.Listed = append(marks.Listed, beingSaved)
		}
		if status.SaveAwaitsWorker() {
			marks.Listed = append(marks.Listed, toSaveOn(status.GetUnsavedOn()))
		}
		if awake := status.GetUsage().GetAwakeTime().AsDuration().Milliseconds(); awake > 0 {
			marks.Summed = append(marks.Summed, Sum{awakeMillisIn(actor.GetMetadata().GetTenant()), int(awake)})
		}
		return marks
	}
	fold.Bequest = awakeMillisBequest
	return fold
}

// upkeepLife has the states in which each event of the upkeep may happen. None changes the state.
var upkeepLife = map[kinds.EventType][]v1.Actor_State{
	"ActorHeld":                 living,
	"ActorReleased":             living,
	"ActorWakeScheduled":        living,
	"ActorWakeReached":          in(v1.Actor_RESUMING, v1.Actor_RUNNING),
	"ActorWakeDelayed":          atRest,
	"ActorExpiryScheduled":      living,
	"ActorSnapshotRequested":    living,
	"ActorSnapshotStarted":      in(v1.Actor_RUNNING, v1.Actor_PAUSED),
	"ActorSnapshotTaken":        in(v1.Actor_RUNNING, v1.Actor_PAUSED),
	"ActorSnapshotFailed":       in(v1.Actor_RUNNING, v1.Actor_PAUSED, v1.Actor_CRASHED),
	"ActorSnapshotPinned":       living,
	"ActorSnapshotRemoved":      living,
	"ActorSalvageUploadStarted": living,
	"ActorSalvageUploaded":      living,
	"ActorSalvageUploadFailed":  living,
	"ActorUsageCounted":         in(v1.Actor_RUNNING),
	"ActorUsageInterrupted":     append(in(v1.Actor_DELETING), living...),
}

func schedule(s *v1.ActorStatus, event proto.Message) {
	switch e := event.(type) {
	case *v1.ActorHeld:
		hold(s, e.GetHold())
	case *v1.ActorReleased:
		s.Holds = slices.DeleteFunc(s.GetHolds(), func(held *v1.Hold) bool { return slices.Contains(e.GetKeys(), held.GetKey()) })
	case *v1.ActorWakeScheduled:
		s.WakeTime, s.WakeHold, s.WakeRetryTime, s.WakeDelays = e.GetTime(), e.GetHold(), nil, 0
	case *v1.ActorWakeReached:
		s.WakeTime, s.WakeHold = nil, nil
		hold(s, e.GetHold())
	case *v1.ActorWakeDelayed:
		if s.WakeRetryTime, s.WakeDelays = e.GetRetryTime(), s.GetWakeDelays()+1; s.GetFailure() == v1.Error_CODE_UNSPECIFIED {
			s.Message = e.GetMessage()
		}
	case *v1.ActorExpiryScheduled:
		s.ExpireTime = e.GetTime()
	case *v1.ActorPlaced:
		s.WakeRetryTime, s.WakeDelays, s.SleepCause = nil, 0, v1.Sleep_CAUSE_UNSPECIFIED
	case *v1.ActorPauseRequested:
		s.SleepCause = e.GetCause()
	case *v1.ActorSuspendRequested:
		s.SleepCause = e.GetCause()
		if e.GetCause() == v1.Sleep_WORKER_RETURNED {
			s.WakeRetryTime, s.WakeDelays = nil, 0
		}
	}
}

func hold(s *v1.ActorStatus, taken *v1.Hold) {
	s.Holds = append(slices.DeleteFunc(s.GetHolds(), func(held *v1.Hold) bool { return held.GetKey() == taken.GetKey() }), taken)
}

// save follows the snapshots. One that is taken without a suspend ends with its attempt, and is then due again.
func save(s *v1.ActorStatus, event proto.Message, newAttempt bool, now *timestamppb.Timestamp) {
	saving := s.GetSaving()
	if saving == nil {
		saving = &v1.Saving{}
	}
	if newAttempt && s.IsSaving() {
		s.PendingSnapshot = ""
	}
	switch e := event.(type) {
	case *v1.ActorStarted:
		saving.NextTime = v1.Earlier(saving.GetNextTime(), e.GetNextSaveTime())
		s.FullySaved = false
	case *v1.ActorPaused:
		saving.PausedTime = e.GetNextSaveTime()
	case *v1.ActorCrashed, *v1.ActorSuspendStarted:
		s.FullySaved = false
	case *v1.ActorSuspended:
		if e.GetSnapshot() != "" {
			s.SaveTime = now
		}
	case *v1.ActorSnapshotRequested:
		saving.RequestTime, saving.NextTime, saving.Failure = now, v1.Earlier(saving.GetNextTime(), now), nil
		saving.Pin = saving.GetPin() || e.GetPin()
	case *v1.ActorSnapshotStarted:
		s.PendingSnapshot, saving.StartTime, saving.PausedTime = e.GetSnapshot(), now, nil
	case *v1.ActorSnapshotTaken:
		useSnapshot(s, e.GetSnapshot(), e.GetExpiredSnapshots())
		s.PendingSnapshot, s.SaveTime, saving.NextTime, saving.Failure = "", saving.GetStartTime(), e.GetNextTime(), nil
		s.FullySaved = e.GetComplete()
		if e.GetComplete() || !saving.GetRequestTime().AsTime().After(s.GetSaveTime().AsTime()) {
			saving.RequestTime, saving.Pin = nil, false
		}
		saving.NextTime = v1.Earlier(saving.GetNextTime(), saving.GetRequestTime())
	case *v1.ActorSnapshotFailed:
		s.PendingSnapshot, saving = "", &v1.Saving{NextTime: e.GetNextTime(), Failure: e.GetFailure()}
	}
	if !s.IsSaving() {
		saving.StartTime = nil
	}
	if s.GetState() != v1.Actor_PAUSED {
		saving.PausedTime = nil
	}
	if s.GetUnsavedOn() == "" {
		s.FullySaved = false
	}
	if s.Saving = saving; s.GetUnsavedOn() == "" || proto.Size(saving) == 0 {
		s.Saving = nil
	}
}
