package roostv1

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// OwnHoldKey is the key of a program's own hold, and begins those of its further ones.
const OwnHoldKey = "self"

// Own reports whether the actor's program may release the hold.
func (x *Hold) Own() bool {
	return x.GetKey() == OwnHoldKey || strings.HasPrefix(x.GetKey(), OwnHoldKey+".")
}

// MayCall reports whether the template's actors may call the actor of that name in their own tenant.
func (x *TemplateSpec) MayCall(name string) bool {
	return slices.ContainsFunc(x.GetCalls(), func(pattern string) bool {
		stem, open := strings.CutSuffix(pattern, "*")
		return name == pattern || open && strings.HasPrefix(name, stem)
	})
}

// DefaultMaxUnsavedAge is for templates that set none.
const DefaultMaxUnsavedAge = 5 * time.Minute

// UnsavedAgeLimit is how long the state of the template's actors may go without a snapshot, or 0 for no limit.
func (x *TemplateSpec) UnsavedAgeLimit() time.Duration {
	if x.GetMaxUnsavedAge() == nil {
		return DefaultMaxUnsavedAge
	}
	return x.GetMaxUnsavedAge().AsDuration()
}

// RunsOn reports whether a program of the actor may be running on the worker, and still counts.
func (x *ActorStatus) RunsOn(worker string) bool {
	state := x.GetState()
	return x.GetWorker() == worker && (state == Actor_RESUMING || state == Actor_RUNNING || state == Actor_PAUSING || state == Actor_SUSPENDING)
}

// IsSaving reports whether a snapshot is being taken of an actor that is to go on.
func (x *ActorStatus) IsSaving() bool {
	return x.GetPendingSnapshot() != "" && x.GetState() != Actor_SUSPENDING
}

// WakeDue is when a hold or the wake time next needs a step, or nil. One that is on its way up or down needs none yet.
func (x *ActorStatus) WakeDue() *timestamppb.Timestamp {
	due, state := x.GetWakeTime(), x.GetState()
	if state == Actor_RUNNING {
		return due
	}
	if len(x.GetHolds()) > 0 {
		due = timestamppb.New(time.Unix(0, 0))
	}
	if due == nil || x.GetGoal() == Actor_RUNNING || state != Actor_SUSPENDED && state != Actor_PAUSED && state != Actor_CRASHED {
		return nil
	}
	return slices.MaxFunc([]*timestamppb.Timestamp{due, x.GetRetryTime(), x.GetWakeRetryTime()}, byTime)
}

// SaveDue is when the next snapshot is to be started, or nil.
func (x *ActorStatus) SaveDue() *timestamppb.Timestamp {
	if x.GetPendingSnapshot() != "" || !x.CanBeDrained() || x.GetCrashCause() == ActorCrashed_WORKER_LOST {
		return nil
	}
	return Earlier(x.GetSaving().GetNextTime(), x.GetSaving().GetPausedTime())
}

// SaveAwaitsWorker reports whether a crashed actor is to be saved as soon as its worker is back. No timer runs for that.
func (x *ActorStatus) SaveAwaitsWorker() bool {
	return x.GetState() == Actor_CRASHED && x.GetCrashCause() == ActorCrashed_WORKER_LOST && x.GetUnsavedOn() != ""
}

// CountDue is when the actor's awake time is next to be counted, or nil.
func (x *ActorStatus) CountDue() *timestamppb.Timestamp {
	if x.GetState() != Actor_RUNNING {
		return nil
	}
	return x.GetUsage().GetNextCountTime()
}

// NextDue is the first time at which the server has to act for the actor unasked, or nil.
func (x *ActorStatus) NextDue() (first *timestamppb.Timestamp) {
	if x.GetState() == Actor_DELETING {
		return nil
	}
	first = x.GetOrigin().GetSnapshotDeadline()
	for _, hold := range x.GetHolds() {
		first = Earlier(first, hold.GetUntil())
	}
	return Earlier(Earlier(first, x.GetExpireTime()), Earlier(x.WakeDue(), Earlier(x.SaveDue(), x.CountDue())))
}

// Earlier takes nil for never.
func Earlier(a, b *timestamppb.Timestamp) *timestamppb.Timestamp {
	if a == nil || b != nil && byTime(b, a) < 0 {
		return b
	}
	return a
}

func byTime(a, b *timestamppb.Timestamp) int { return a.AsTime().Compare(b.AsTime()) }
