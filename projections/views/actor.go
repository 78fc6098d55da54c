package views

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Actors is the fold of actors.
func Actors() Fold {
	fold := foldOf(newActor, updateActor, actorMarks)
	fold.RestState = v1.Actor_SUSPENDED.String()
	return withUpkeep(withRestore(fold))
}

// Actor reads one actor.
func (s State) Actor(tenant, name string) *v1.Actor {
	return get[*v1.Actor](s, kinds.Actor.Ref(tenant, name))
}

// actorStep is where an event may happen, and the state that it leads to. Without
// from it may happen anywhere, and without to it leaves the state alone.
type actorStep struct {
	from []v1.Actor_State
	to   v1.Actor_State
}

func in(states ...v1.Actor_State) []v1.Actor_State { return states }

var (
	atRest    = in(v1.Actor_SUSPENDED, v1.Actor_CRASHED, v1.Actor_PAUSED)
	withFiles = in(v1.Actor_RESUMING, v1.Actor_RUNNING, v1.Actor_PAUSING, v1.Actor_PAUSED, v1.Actor_CRASHED)
	living    = append(in(v1.Actor_SUSPENDED, v1.Actor_SUSPENDING, v1.Actor_REVERTING), withFiles...)
)

// actorLife is the life cycle.
var actorLife = map[kinds.EventType]actorStep{
	"ActorUpdated":          {},
	"ActorSalvaged":         {},
	"ActorForked":           {from: in(v1.Actor_SUSPENDED)},
	"ActorForkFailed":       {from: in(v1.Actor_SUSPENDED)},
	"ActorRestartRequested": {from: living},
	"ActorResumeRequested":  {from: append(in(v1.Actor_PAUSING, v1.Actor_SUSPENDING, v1.Actor_REVERTING), atRest...)},
	"ActorResumeAbandoned":  {from: append(in(v1.Actor_RESUMING), atRest...)},
	"ActorPlaced":           {atRest, v1.Actor_RESUMING},
	"ActorStarted":          {in(v1.Actor_RESUMING), v1.Actor_RUNNING},
	"ActorProbed":           {from: in(v1.Actor_RUNNING)},
	"ActorPauseRequested":   {from: in(v1.Actor_RUNNING, v1.Actor_PAUSING, v1.Actor_PAUSED)},
	"ActorPauseStarted":     {in(v1.Actor_RUNNING), v1.Actor_PAUSING},
	"ActorPaused":           {in(v1.Actor_PAUSING), v1.Actor_PAUSED},
	"ActorSuspendRequested": {from: living},
	"ActorSuspendStarted":   {withFiles, v1.Actor_SUSPENDING},
	"ActorSuspended":        {in(v1.Actor_SUSPENDING), v1.Actor_SUSPENDED},
	"ActorCrashed":          {in(v1.Actor_RESUMING, v1.Actor_RUNNING, v1.Actor_PAUSING, v1.Actor_PAUSED, v1.Actor_SUSPENDING, v1.Actor_SUSPENDED), v1.Actor_CRASHED},
	"ActorRevertStarted":    {living, v1.Actor_REVERTING},
	"ActorReverted":         {in(v1.Actor_REVERTING), v1.Actor_SUSPENDED},
	"ActorDeleteRequested":  {living, v1.Actor_DELETING},
	"ActorDeleted":          {from: in(v1.Actor_DELETING)},
}

func newActor(e *v1.ActorCreated) *v1.Actor {
	status := &v1.ActorStatus{State: v1.Actor_SUSPENDED, Goal: v1.Actor_SUSPENDED, Golden: e.GetGolden(), GivenSecrets: len(e.GetSpec().SecretNames()) > 0}
	useSnapshot(status, e.GetSnapshot(), nil)
	status.Origin = e.GetOrigin()
	for _, name := range e.GetVolumes() {
		status.Volumes = append(status.Volumes, &v1.VolumeStatus{Name: name, State: v1.VolumeStatus_PENDING})
	}
	return &v1.Actor{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec(), Status: status}
}

func updateActor(actor *v1.Actor, event proto.Message) fate {
	s := actor.GetStatus()
	step, known := actorLife[kinds.TypeOf(event)]
	if !known || step.from != nil && !slices.Contains(step.from, s.GetState()) {
		return illegal
	}
	noteRecovery(s, event)
	noteUpgrade(actor, event)
	if step.to != v1.Actor_STATE_UNSPECIFIED {
		s.State, s.RetryTime = step.to, nil
		if step.to != v1.Actor_SUSPENDING || s.GetFailure() == v1.Error_CODE_UNSPECIFIED {
			s.CrashCause = v1.ActorCrashed_CAUSE_UNSPECIFIED
		}
		noteHealth(s, nil)
	}
	switch e := event.(type) {
	case *v1.ActorUpdated:
		actor.Metadata.Labels, actor.Metadata.Annotations, actor.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
	case *v1.ActorSalvaged:
		noteSalvage(s, e.GetSalvage())
	case *v1.ActorForked:
		useSnapshot(s, e.GetSnapshot(), nil)
		s.Origin = &v1.ActorOrigin{Actor: s.GetOrigin().GetActor(), ActorUid: s.GetOrigin().GetActorUid(), Snapshot: e.GetSnapshot()}
	case *v1.ActorForkFailed:
		aim(s, v1.Actor_SUSPENDED)
		s.Failure, s.Message = e.GetFailure().GetCode(), e.GetFailure().GetMessage()
	case *v1.ActorRestartRequested:
		s.Killed = false
	case *v1.ActorDeleteRequested:
		aim(s, v1.Actor_DELETING)
		s.SalvageUpload = nil
		s.Worker, s.Attempt = e.GetWorker(), e.GetAttempt()
	case *v1.ActorDeleted:
		release(s)
		s.UnsavedOn, s.StrandedOn = "", nil
		return deleted
	default:
		wake(s, event)
		sleep(s, event)
	}
	return updated
}

// wake applies the events that lead to RUNNING.
func wake(s *v1.ActorStatus, event proto.Message) {
	switch e := event.(type) {
	case *v1.ActorResumeRequested:
		s.ResumeRequestTime = cmp.Or(s.GetResumeRequestTime(), e.GetTime())
		aim(s, v1.Actor_RUNNING)
		s.SlotDeadline, s.Message, s.Forced = e.GetSlotDeadline(), e.GetMessage(), e.GetForced()
		if e.GetBoot() {
			s.StartOptions = &v1.StartOptions{Boot: true}
		}
	case *v1.ActorResumeAbandoned:
		if s.GetState() == v1.Actor_RESUMING {
			s.State = v1.Actor_SUSPENDED
			release(s)
		}
		if aim(s, v1.Actor_SUSPENDED); s.GetState() == v1.Actor_PAUSED {
			s.Goal = v1.Actor_PAUSED
		}
		s.Failure, s.Message = v1.Error_RESOURCE_EXHAUSTED, e.GetMessage()
	case *v1.ActorPlaced:
		aim(s, v1.Actor_RUNNING)
		if left := s.GetUnsavedOn(); left != "" && left != e.GetWorker() {
			if s.HasUnsavedWork() {
				s.StrandedOn = append(without(s.GetStrandedOn(), left), left)
			}
			s.UnsavedOn = ""
		}
		s.Worker, s.LastWorker, s.HoldsSlot, s.Attempt, s.Reserved = e.GetWorker(), e.GetWorker(), true, e.GetAttempt(), e.GetReserved()
		if s.Volumes = e.GetVolumes(); len(s.GetVolumes()) > 0 {
			s.VolumeWorker, s.VolumesContested = e.GetWorker(), false
		}
		s.StartOptions, s.Limits = e.GetOptions(), e.GetLimits()
		noteLoss(s, e.GetDataLoss())
	case *v1.ActorStarted:
		s.UnsavedOn, s.DataAttempt, s.StartTime, s.StartOptions = s.GetWorker(), e.GetDataAttempt(), e.GetTime(), nil
		s.ExecutionType, s.ResumeRequestTime = e.GetExecutionType(), nil
		s.Killed = s.GetKilled() || e.GetKilled()
		for _, volume := range s.GetVolumes() {
			volume.State = v1.VolumeStatus_CREATED
		}
		noteLoss(s, e.GetDataLoss())
		noteHealth(s, e.GetProbes())
	case *v1.ActorProbed:
		noteHealth(s, e.GetProbes())
	}
}

// sleep applies the events that lead away from RUNNING.
func sleep(s *v1.ActorStatus, event proto.Message) {
	switch e := event.(type) {
	case *v1.ActorPauseRequested:
		aim(s, v1.Actor_PAUSED)
	case *v1.ActorPauseStarted:
		s.Attempt = e.GetAttempt()
	case *v1.ActorPaused:
		s.HoldsSlot, s.Reserved, s.Crashes = false, nil, 0
	case *v1.ActorSuspendRequested:
		aim(s, v1.Actor_SUSPENDED)
	case *v1.ActorSuspendStarted:
		s.Worker, s.Attempt, s.PendingSnapshot = e.GetWorker(), e.GetAttempt(), e.GetSnapshot()
		s.Killed = false
	case *v1.ActorSuspended:
		release(s)
		s.UnsavedOn, s.Crashes = "", 0
		useSnapshot(s, e.GetSnapshot(), e.GetExpiredSnapshots())
		s.Killed = e.GetKilled()
		noteLoss(s, e.GetDataLoss())
	case *v1.ActorCrashed:
		release(s)
		contest(s, e.GetCause() == v1.ActorCrashed_WORKER_LOST)
		if e.GetCause() == v1.ActorCrashed_WORKER_LOST && s.GetFullySaved() {
			s.UnsavedOn = ""
		}
		aim(s, v1.Actor_SUSPENDED)
		s.Failure, s.Message, s.CrashCause, s.Crashes, s.RetryTime = e.GetCode(), e.GetMessage(), e.GetCause(), e.GetCrashes(), e.GetRetryTime()
	case *v1.ActorRevertStarted:
		aim(s, v1.Actor_SUSPENDED)
		s.Worker, s.Attempt, s.UnsavedOn, s.PendingSnapshot, s.Crashes = e.GetWorker(), e.GetAttempt(), "", "", 0
		s.Killed = false
		useSnapshot(s, e.GetSnapshot(), e.GetExpiredSnapshots())
	case *v1.ActorReverted:
		release(s)
		contest(s, e.GetWorkerLost())
	}
}

// aim sets the goal, and drops what was said of the one before.
func aim(s *v1.ActorStatus, goal v1.Actor_State) {
	if goal != v1.Actor_RUNNING {
		s.ResumeRequestTime = nil
	}
	s.Goal, s.Failure, s.Message, s.SlotDeadline, s.Forced, s.StartOptions = goal, v1.Error_CODE_UNSPECIFIED, "", nil, false, nil
}

func release(s *v1.ActorStatus) {
	s.Worker, s.HoldsSlot, s.Reserved, s.PendingSnapshot = "", false, nil, ""
}

func contest(s *v1.ActorStatus, workerLost bool) {
	s.VolumesContested = s.GetVolumesContested() || workerLost && len(s.GetVolumes()) > 0
}

func noteHealth(s *v1.ActorStatus, probes *v1.ProbeResults) {
	s.HealthStatus, s.HealthProbeResults = probes.GetHealthStatus(), probes.GetResults()
}

func noteLoss(s *v1.ActorStatus, loss string) {
	s.DataLoss, s.Message = cmp.Or(loss, s.GetDataLoss()), cmp.Or(loss, s.GetMessage())
}

func noteSalvage(s *v1.ActorStatus, salvage *v1.Salvage) {
	const kept = 4
	if s.StrandedOn = without(s.GetStrandedOn(), salvage.GetWorker()); salvage.GetPath() != "" {
		s.Salvage = append(s.Salvage, salvage)
		s.Salvage = s.GetSalvage()[max(0, len(s.GetSalvage())-kept):]
	}
}

func useSnapshot(s *v1.ActorStatus, name string, expired []string) {
	if name == "" {
		return
	}
	s.Recovery = v1.Recovery_STATE_UNSPECIFIED
	if s.LatestSnapshot, s.Snapshots = name, without(s.GetSnapshots(), expired...); !slices.Contains(s.GetSnapshots(), name) {
		s.Snapshots = append(s.Snapshots, name)
	}
}

func without(all []string, unwanted ...string) []string {
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(unwanted, name) })
}
