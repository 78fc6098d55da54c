package actor

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	// horizon bounds a wake time and a time to live.
	horizon         = 10 * 365 * 24 * time.Hour
	defaultWakeHold = 10 * time.Second
	wakeHoldKey     = v1.OwnHoldKey + ".wake"
	// A wake that is refused is tried again after a delay that doubles from a second so many times.
	maxWakeDoublings = 8
)

// upkeepVerbs are those for an actor's holds, its times and its snapshots.
func upkeepVerbs(p Policy) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.HoldActorRequest]{Validate: p.validateHold, Decide: existing(p, hold), Goal: reach(v1.Actor_RUNNING)}.Named(subjects.Hold),
		decision.Rules[*v1.ReleaseActorRequest]{Validate: validateRelease, Decide: existing(p, release)}.Named(subjects.Release),
		decision.Rules[*v1.ScheduleActorRequest]{Validate: p.validateSchedule, Decide: existing(p, schedule)}.Named(subjects.Schedule),
		decision.Rules[*v1.SnapshotActorRequest]{Decide: existing(p, requestSnapshot), Goal: saved}.Named(subjects.Snapshot),
		decision.Rules[*v1.SalvageActorRequest]{Decide: existing(p, salvage), Goal: salvaged}.Named(subjects.Salvage),
		decision.Rules[*v1.SelfRequest]{Internal: true, Validate: p.validateWish, Decide: existing(p, grant)}.Named(subjects.Self),
		decision.Rules[*v1.TendActorRequest]{Internal: true, Decide: existing(p, tend)}.Named(subjects.Tend),
	}
}

func (p Policy) validateSchedule(request *v1.ScheduleActorRequest, faults *apierr.Faults) {
	switch {
	case request.GetWake() != nil:
		p.checkWake("wake.", request.GetWake(), faults)
	case request.GetTtl() == nil && !request.GetNoTtl():
		faults.Add("wake", "is required unless ttl or noTtl is given")
	}
	if checkTTL(request.GetTtl(), faults); request.GetTtl() != nil && request.GetNoTtl() {
		faults.Add("noTtl", "cannot be given with ttl")
	}
}

func checkTTL(ttl *durationpb.Duration, faults *apierr.Faults) {
	rules.CheckDuration("ttl", ttl, time.Second, horizon, faults)
}

func (p Policy) checkWake(prefix string, wake *v1.WakeTime, faults *apierr.Faults) {
	given := 0
	for _, has := range []bool{wake.GetAt() != nil, wake.GetAfter() != nil, wake.GetNever()} {
		if has {
			given++
		}
	}
	if given != 1 {
		faults.Add(prefix+"at", "exactly one of at, after and never is required")
	}
	if wake.GetAt() != nil && !wake.GetAt().IsValid() {
		faults.Add(prefix+"at", "is not a time")
	}
	rules.CheckDuration(prefix+"after", wake.GetAfter(), 0, horizon, faults)
	rules.CheckDuration(prefix+"hold", wake.GetHold(), time.Millisecond, p.maxHold(), faults)
}

func schedule(s subject, request *v1.ScheduleActorRequest) (outcome decision.Outcome, err error) {
	if err = s.requireOrdinary("scheduled"); err == nil && request.GetWake() != nil {
		outcome, err = s.scheduleWake(request.GetWake())
	}
	if request.GetNoTtl() && s.status.GetExpireTime() != nil {
		outcome = outcome.And(s.Ref, &v1.ActorExpiryScheduled{})
	}
	return withTTL(outcome, s.Stamp, request.GetTtl()), err
}

func withTTL(outcome decision.Outcome, stamp decision.Stamp, ttl *durationpb.Duration) decision.Outcome {
	if ttl == nil {
		return outcome
	}
	return outcome.And(stamp.Ref, &v1.ActorExpiryScheduled{Time: subject{Stamp: stamp}.in(ttl.AsDuration())})
}

// scheduleWake takes a time that has passed for now.
func (s subject) scheduleWake(wake *v1.WakeTime) (outcome decision.Outcome, _ error) {
	after := wake.GetAfter().AsDuration()
	if wake.GetAt() != nil {
		after = max(0, s.Skew.Until(s.Time, wake.GetAt().AsTime()))
	}
	if after > horizon {
		return outcome, apierr.New(v1.Error_INVALID_ARGUMENT, "the wake time %s is more than 10 years away", wake.GetAt().AsTime().Format(time.RFC3339))
	}
	// A program may set the next one as it starts, and is still owed the hold of the one that woke it.
	if state := s.status.GetState(); state == v1.Actor_RESUMING || state == v1.Actor_RUNNING {
		outcome = s.reachWake(outcome)
	}
	switch {
	case !wake.GetNever():
		return outcome.And(s.Ref, &v1.ActorWakeScheduled{Time: s.in(after), Hold: wake.GetHold()}), nil
	case s.status.GetWakeTime() != nil:
		return outcome.And(s.Ref, &v1.ActorWakeScheduled{}), nil
	}
	return outcome, nil
}

// reachWake spends the wake time of an actor that is awake, if that has come.
func (s subject) reachWake(outcome decision.Outcome) decision.Outcome {
	if !s.reached(s.status.GetWakeTime()) {
		return outcome
	}
	duration := cmp.Or(s.status.GetWakeHold().AsDuration(), min(defaultWakeHold, s.policy.maxHold()))
	return outcome.And(s.Ref, &v1.ActorWakeReached{Hold: &v1.Hold{Key: wakeHoldKey, Until: s.in(duration)}})
}

// recordStart sets the times that run while the actor does, and pins the last good snapshot if work was lost.
func (s subject) recordStart(started *v1.ActorStarted) decision.Outcome {
	started.NextSaveTime, started.NextCountTime = nil, s.nextCount()
	if age := s.maxUnsavedAge(); age > 0 {
		started.NextSaveTime = s.in(age)
	}
	if started.GetKilled() {
		started.DataLoss = killedLoss
	}
	if started.GetDataLoss() == "" {
		return s.reachWake(s.Record(started))
	}
	lastGood := s.status.GetLatestSnapshot()
	if started.GetSource() == v1.ActorStarted_SNAPSHOT {
		lastGood = s.newestWithMemory()
	}
	started.DataLoss = withWayBack(started.GetDataLoss(), lastGood)
	return s.reachWake(s.pinForLoss(lastGood).And(s.Ref, started))
}

// tend takes one step that is due. Each moves its own time on, so the timer never stands still.
func tend(s subject, _ *v1.TendActorRequest) (decision.Outcome, error) {
	expired := s.holdKeys(func(held *v1.Hold) bool { return s.reached(held.GetUntil()) })
	switch {
	case s.status.GetState() == v1.Actor_DELETING:
	case s.reached(s.status.GetExpireTime()):
		return remove(s, &v1.DeleteActorRequest{Force: true})
	case s.reached(s.status.GetOrigin().GetSnapshotDeadline()):
		return s.failFork(v1.Error_ABORTED, "that took more than "+forkTimeout.String()), nil
	case len(expired) > 0:
		return s.Record(&v1.ActorReleased{Keys: expired, Expired: true}), nil
	case s.reached(s.status.WakeDue()) && s.status.GetState() == v1.Actor_RUNNING:
		return s.reachWake(decision.Outcome{}), nil
	case s.reached(s.status.WakeDue()):
		return s.wakeUnasked(), nil
	case s.reached(s.status.SaveDue()):
		return s.startSave(), nil
	case s.reached(s.status.CountDue()):
		return s.countUsage(), nil
	}
	return decision.Outcome{}, nil
}

func (s subject) wakeUnasked() decision.Outcome {
	outcome, err := wake(s, &v1.ResumeActorRequest{Wait: durationpb.New(slotPatience)})
	if err == nil {
		return outcome
	}
	retry := timestamppb.New(s.Time.Add(time.Second << min(s.status.GetWakeDelays(), maxWakeDoublings)))
	return s.Record(&v1.ActorWakeDelayed{Message: "it is due to wake, but " + apierr.From(err).GetMessage(), RetryTime: retry})
}
