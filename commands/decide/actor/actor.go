// Package actor decides the commands of actors. A caller's command sets the
// actor's one goal; workers then report, by attempt, how far they got.
package actor

import (
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Policy is the server's settings for actors.
type Policy struct {
	// KeepSnapshots is how many of an actor's newest snapshots are kept beside the pinned ones, at least 1.
	KeepSnapshots int
	// CrashBackoff is how long no request wakes an actor after its second crash in a row.
	CrashBackoff time.Duration
	// MaxHold bounds one hold.
	MaxHold time.Duration
	// UsageInterval is how often the time of an actor that stays awake is counted. 0 means never.
	UsageInterval time.Duration
}

// Verbs returns the commands of actors.
func Verbs(p Policy) []decision.Verb {
	return append([]decision.Verb{
		decision.Rules[*v1.CreateActorRequest]{Validate: validateCreate, Decide: create}.Named(subjects.Create),
		decision.Rules[*v1.ForkActorRequest]{Validate: validateFork, Decide: fork, Goal: forked}.Named(subjects.Fork),
		decision.Rules[*v1.UpdateActorRequest]{Validate: validateUpdate, Decide: existing(p, update)}.Named(subjects.Update),
		decision.Rules[*v1.ResumeActorRequest]{Decide: existing(p, resume), Goal: reach(v1.Actor_RUNNING)}.Named(subjects.Resume),
		decision.Rules[*v1.RestartActorRequest]{Decide: existing(p, restart), Goal: unkilled(reach(v1.Actor_RUNNING))}.Named(subjects.Restart),
		decision.Rules[*v1.PauseActorRequest]{Decide: existing(p, overHolds(pause)), Goal: reach(v1.Actor_PAUSED)}.Named(subjects.Pause),
		decision.Rules[*v1.SuspendActorRequest]{Decide: existing(p, overHolds(suspend)), Goal: unkilled(reach(v1.Actor_SUSPENDED))}.Named(subjects.Suspend),
		decision.Rules[*v1.RevertActorRequest]{Validate: validateRevert, Decide: existing(p, overHolds(revert)), Goal: reach(v1.Actor_SUSPENDED)}.Named(subjects.Revert),
		decision.Rules[*v1.DeleteActorRequest]{Decide: existing(p, remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.ResumeActorRequest]{Internal: true, Decide: existing(p, wake), Goal: reach(v1.Actor_RUNNING)}.Named(subjects.Wake),
		decision.Rules[*v1.PlaceActorRequest]{Internal: true, Decide: existing(p, placeWaiting)}.Named(subjects.Place),
		decision.Rules[*v1.EvacuateActorRequest]{Internal: true, Decide: existing(p, evacuateMetered)}.Named(subjects.Evacuate),
		decision.Rules[*v1.ReportActorRequest]{Internal: true, Decide: existing(p, reportWithUpkeep)}.Named(subjects.Report),
	}, upkeepVerbs(p)...)
}

// subject is the actor that a command names, with all that is known around it.
type subject struct {
	decision.Stamp
	policy Policy
	state  views.State
	actor  *v1.Actor
	status *v1.ActorStatus
}

// existing makes a decision of one that needs its actor to exist.
func existing[R any](policy Policy, decide func(subject, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		actor := state.Actor(stamp.Ref.Tenant, stamp.Ref.Name)
		if actor == nil {
			return decision.Outcome{}, stamp.Ref.NotFound()
		}
		s := subject{Stamp: stamp, policy: policy, state: state, actor: actor, status: actor.GetStatus()}
		outcome, err := decide(s, request)
		return s.settleForks(outcome), err
	}
}

func (s subject) nextAttempt() uint64 { return max(s.status.GetAttempt(), s.Floor) + 1 }

// ifUp returns the worker's name if it can be given work, and otherwise "".
func (s subject) ifUp(worker string) string {
	if worker == "" || !s.state.Worker(worker).GetStatus().GetState().Up() {
		return ""
	}
	return worker
}

func (s subject) wrongState(advice string) (decision.Outcome, error) {
	return decision.Outcome{}, apierr.Precondition("%s is %s; %s", s.Ref, s.status.GetState(), advice)
}
