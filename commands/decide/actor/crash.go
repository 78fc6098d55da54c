package actor

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The back-off after a crash doubles up to 2^maxDoublings times Policy.CrashBackoff. A program that has run for that long
// starts a new count of crashes.
const maxDoublings = 6

// crash records a crash that a worker has reported. Only one that the program itself caused counts towards the back-off.
func (p Policy) crash(d decider, reported *v1.ActorCrashed) decision.Outcome {
	code, cause := reported.GetCode(), reported.GetCause()
	crashed := &v1.ActorCrashed{Code: code, Cause: cause, Message: reported.GetMessage(), Crashes: d.status.GetCrashes()}
	if code == v1.Error_DATA_LOSS && cause == v1.ActorCrashed_START_FAILED {
		crashed.Message += d.revertAdvice()
	}
	if template := d.status.GetUpgrade().GetStarting(); template != "" && cause == v1.ActorCrashed_START_FAILED {
		crashed.Message = fmt.Sprintf("the upgrade to template %q failed, and its data is as it was: %s", template, crashed.GetMessage())
	}
	if !cause.OwnFault() {
		return d.Record(crashed)
	}
	if cause != v1.ActorCrashed_START_FAILED && d.Time.Sub(d.status.GetStartTime().AsTime()) >= p.CrashBackoff<<maxDoublings {
		crashed.Crashes = 0
	}
	crashed.Crashes++
	if crashed.GetCrashes() > 1 {
		crashed.RetryTime = timestamppb.New(d.Time.Add(p.CrashBackoff << min(crashed.GetCrashes()-2, maxDoublings)))
	}
	return d.Record(crashed)
}

// revertAdvice is advice for an actor whose latest snapshot cannot be used.
func (d decider) revertAdvice() string {
	kept := d.status.GetSnapshots()
	if latest := slices.Index(kept, d.status.GetLatestSnapshot()); latest > 0 {
		return fmt.Sprintf("; revert the actor to the older snapshot %q", kept[latest-1])
	}
	return "; the actor keeps no older snapshot"
}

// hasCrashed reports whether the actor has crashed, and no command has given it a goal since.
// A save of its data then leaves it CRASHED.
func (d decider) hasCrashed() bool {
	return d.status.GetCrashCause() != v1.ActorCrashed_CAUSE_UNSPECIFIED && d.status.GetFailure() != v1.Error_CODE_UNSPECIFIED
}

// sameCrash is the event that makes the actor CRASHED again, once its data has been saved.
func (d decider) sameCrash() *v1.ActorCrashed {
	crashed := &v1.ActorCrashed{
		Code:    d.status.GetFailure(),
		Cause:   d.status.GetCrashCause(),
		Message: d.status.GetMessage(),
		Crashes: d.status.GetCrashes(),
	}
	if crashed.GetCause() == v1.ActorCrashed_WORKER_LOST {
		crashed.Cause = v1.ActorCrashed_WORKER_RESTARTED
		crashed.Message = fmt.Sprintf("worker %q was lost; it came back, and has saved the actor's work", d.status.GetWorker())
	}
	return crashed
}

// staysCrashed reports whether the actor has crashed and its template lets no request wake it. That stays so while a drain
// saves its data.
func (d decider) staysCrashed() bool {
	return d.hasCrashed() && d.state.TemplateOf(d.actor).GetSpec().GetOnCrash() == v1.TemplateSpec_STAY_CRASHED
}
