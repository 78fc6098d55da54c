package views

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Actors is the fold of actors.
func Actors() Fold {
	fold := foldOf(newActor, updateActor, actorMarks)
	fold.RestState = v1.Actor_SUSPENDED.String()
	return fold
}

// Actor reads one actor.
func (s State) Actor(tenant, name string) *v1.Actor {
	return get[*v1.Actor](s, kinds.Actor.Ref(tenant, name))
}

// ActorsOn returns the actors for which a worker has work to do or data to keep.
func (s State) ActorsOn(worker string) []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, onWorker(worker))
}

// WaitingActors returns the actors that wait for a slot.
func (s State) WaitingActors() []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, waitingForSlot)
}

// UsedSlots counts the actors that hold a slot of the worker.
func (s State) UsedSlots(worker string) int { return s.Count(kinds.Actor, onWorker(worker)) }

// TemplateUsers counts the actors made from a template.
func (s State) TemplateUsers(tenant, name string) int {
	return s.Count(kinds.Actor, ofTemplate(tenant, name))
}

const waitingForSlot Mark = "waiting"

func onWorker(worker string) Mark         { return Mark("worker/" + worker) }
func ofTemplate(tenant, name string) Mark { return Mark("template/" + tenant + "/" + name) }

func actorMarks(actor *v1.Actor) Marks {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	marks := Marks{Counted: []Mark{inTenant(tenant), ofTemplate(tenant, actor.GetSpec().GetTemplate())}}
	if worker := status.Host(); worker != "" {
		marks.Listed = append(marks.Listed, onWorker(worker))
	}
	if status.GetHoldsSlot() {
		marks.Counted = append(marks.Counted, onWorker(status.GetWorker()))
	}
	if status.WaitsForSlot() {
		marks.Listed = append(marks.Listed, waitingForSlot)
	}
	return marks
}

// actorLife is the life cycle: the state that each event leads to. A pair that
// is absent is illegal.
var actorLife = map[v1.Actor_State]map[kinds.EventType]v1.Actor_State{
	v1.Actor_SUSPENDED: {
		"ActorResumeRequested":  v1.Actor_SUSPENDED,
		"ActorResumeAbandoned":  v1.Actor_SUSPENDED,
		"ActorSuspendRequested": v1.Actor_SUSPENDED,
		"ActorPlaced":           v1.Actor_RESUMING,
		"ActorDeleteRequested":  v1.Actor_DELETING,
	},
	v1.Actor_RESUMING: {
		"ActorStarted":          v1.Actor_RUNNING,
		"ActorSuspendRequested": v1.Actor_RESUMING,
		"ActorSuspendStarted":   v1.Actor_SUSPENDING,
		"ActorCrashed":          v1.Actor_CRASHED,
		"ActorDeleteRequested":  v1.Actor_DELETING,
	},
	v1.Actor_RUNNING: {
		"ActorProbed":           v1.Actor_RUNNING,
		"ActorSuspendRequested": v1.Actor_RUNNING,
		"ActorSuspendStarted":   v1.Actor_SUSPENDING,
		"ActorCrashed":          v1.Actor_CRASHED,
		"ActorDeleteRequested":  v1.Actor_DELETING,
	},
	v1.Actor_SUSPENDING: {
		"ActorResumeRequested":  v1.Actor_SUSPENDING,
		"ActorSuspendRequested": v1.Actor_SUSPENDING,
		"ActorSuspended":        v1.Actor_SUSPENDED,
		"ActorCrashed":          v1.Actor_CRASHED,
		"ActorDeleteRequested":  v1.Actor_DELETING,
	},
	v1.Actor_CRASHED: {
		"ActorResumeRequested":  v1.Actor_CRASHED,
		"ActorResumeAbandoned":  v1.Actor_CRASHED,
		"ActorSuspendRequested": v1.Actor_CRASHED,
		"ActorPlaced":           v1.Actor_RESUMING,
		"ActorSuspendStarted":   v1.Actor_SUSPENDING,
		"ActorDeleteRequested":  v1.Actor_DELETING,
	},
	v1.Actor_DELETING: {
		"ActorDeleted": v1.Actor_DELETING,
	},
}

func newActor(e *v1.ActorCreated) *v1.Actor {
	return &v1.Actor{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(),
		Status:   &v1.ActorStatus{State: v1.Actor_SUSPENDED, Goal: v1.Actor_SUSPENDED},
	}
}

func updateActor(actor *v1.Actor, event proto.Message) fate {
	s := actor.GetStatus()
	next, legal := actorLife[s.GetState()][kinds.TypeOf(event)]
	if !legal {
		return illegal
	}
	if s.State = next; next != v1.Actor_RUNNING {
		noteHealth(s, nil)
	}
	switch e := event.(type) {
	case *v1.ActorResumeRequested:
		aim(s, v1.Actor_RUNNING)
		s.SlotDeadline, s.Message = e.GetSlotDeadline(), "waiting for a slot"
	case *v1.ActorResumeAbandoned:
		aim(s, v1.Actor_SUSPENDED)
		s.Failure, s.Message = v1.Error_RESOURCE_EXHAUSTED, e.GetMessage()
	case *v1.ActorPlaced:
		aim(s, v1.Actor_RUNNING)
		s.Worker, s.HoldsSlot, s.Attempt = e.GetWorker(), true, e.GetAttempt()
	case *v1.ActorStarted:
		s.UnsavedOn, s.Message = s.GetWorker(), e.GetMessage()
		noteHealth(s, e.GetProbes())
	case *v1.ActorProbed:
		noteHealth(s, e.GetProbes())
	case *v1.ActorSuspendRequested:
		aim(s, v1.Actor_SUSPENDED)
	case *v1.ActorSuspendStarted:
		s.Worker, s.Attempt, s.PendingSnapshot = e.GetWorker(), e.GetAttempt(), e.GetSnapshot()
	case *v1.ActorSuspended:
		release(s)
		keepSnapshot(s, e)
	case *v1.ActorCrashed:
		release(s)
		aim(s, v1.Actor_SUSPENDED)
		s.Failure, s.Message = e.GetCode(), e.GetMessage()
	case *v1.ActorDeleteRequested:
		aim(s, v1.Actor_DELETING)
		s.Worker, s.Attempt = e.GetWorker(), e.GetAttempt()
	case *v1.ActorDeleted:
		release(s)
		s.UnsavedOn = ""
		return deleted
	}
	return updated
}

// aim sets the goal, and drops what was said of the one before.
func aim(s *v1.ActorStatus, goal v1.Actor_State) {
	s.Goal, s.Failure, s.Message, s.SlotDeadline = goal, v1.Error_CODE_UNSPECIFIED, "", nil
}

func noteHealth(s *v1.ActorStatus, probes *v1.ProbeResults) {
	s.HealthStatus, s.HealthProbeResults = probes.GetHealthStatus(), probes.GetResults()
}

func release(s *v1.ActorStatus) {
	s.Worker, s.HoldsSlot, s.PendingSnapshot = "", false, ""
}

func keepSnapshot(s *v1.ActorStatus, e *v1.ActorSuspended) {
	s.UnsavedOn = ""
	if e.GetKilled() {
		s.Message = "the program outlasted its grace period and was killed, so the snapshot has only what it had written by then"
	}
	if e.GetSnapshot() == "" {
		return
	}
	s.LatestSnapshot = e.GetSnapshot()
	s.Snapshots = slices.DeleteFunc(append(s.Snapshots, e.GetSnapshot()), func(name string) bool {
		return slices.Contains(e.GetExpiredSnapshots(), name)
	})
}
