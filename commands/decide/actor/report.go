package actor

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// report decides what a worker says of an actor. It returns ABORTED for a report that is late or repeated; the worker
// then learns from the actor's changes what it should do.
func (p Policy) report(d decider, request *v1.ReportActorRequest) (decision.Outcome, error) {
	own := request.GetUid() == d.actor.GetMetadata().GetUid()
	current := own && request.GetAttempt() == d.status.GetAttempt()
	switch {
	case current && d.refusesIdle(request.GetIdle()):
		return d.wrongState("it is held, or is being saved")
	case current && d.status.IsSaving() && request.GetSnapshotted().GetSnapshot() == d.status.GetPendingSnapshot():
		return p.finishSave(d, request.GetSnapshotted()), nil
	}
	var (
		outcome decision.Outcome
		err     error
	)
	switch {
	case current && request.GetTakenOver():
		// A restarted worker has adopted the program. Only the awake time changes.
	case own && request.GetSalvaged() != nil && d.isNewSalvage(request.GetSalvaged()):
		outcome = d.Record(&v1.ActorSalvaged{Salvage: request.GetSalvaged()})
	case own && d.endsSalvage(request):
		outcome = d.finishSalvage(request.GetSnapshotted())
	case current && d.status.GetWorker() != "":
		outcome, err = p.reportProgress(d, request)
	default:
		err = d.staleReport(request)
	}
	if err != nil {
		return decision.Outcome{}, err
	}
	return d.awakeUntil(d.lastAlive(request), outcome), nil
}

// reportProgress decides a report on the current attempt that moves the actor through its life cycle.
func (p Policy) reportProgress(d decider, request *v1.ReportActorRequest) (decision.Outcome, error) {
	state, idle := d.status.GetState(), request.GetIdle()
	switch {
	case request.GetStarted() != nil && state == v1.Actor_RESUMING:
		started := proto.CloneOf(request.GetStarted())
		started.Time = timestamppb.New(d.Time)
		return p.recordStart(d, started), nil
	case request.GetAbandoned() != nil && state == v1.Actor_RESUMING && d.status.GetUnsavedOn() == "":
		return d.Record(&v1.ActorResumeAbandoned{Message: request.GetAbandoned().GetMessage() + "; the next wake tries again"}), nil
	case request.GetProbed() != nil && state == v1.Actor_RUNNING:
		return d.probed(request.GetProbed()), nil
	case idle.GetPause() && state == v1.Actor_RUNNING:
		return d.startPause(idle.GetCause()), nil
	case idle != nil && (state == v1.Actor_RUNNING || state == v1.Actor_PAUSED):
		return d.putToSleep(idle.GetCause()), nil
	case request.GetPaused() != nil && state == v1.Actor_PAUSING:
		return d.Record(&v1.ActorPaused{NextSaveTime: d.nextPausedSave()}), nil
	case request.GetStopped() != nil && state == v1.Actor_SUSPENDING:
		return p.finishSuspend(d, request.GetStopped())
	case request.GetReleased() != nil && state == v1.Actor_REVERTING:
		return d.Record(&v1.ActorReverted{}), nil
	case request.GetReleased() != nil && state == v1.Actor_DELETING:
		return d.finishDelete(decision.Outcome{}), nil
	case request.GetCrashed() != nil && state != v1.Actor_DELETING && state != v1.Actor_REVERTING:
		return p.crash(d, request.GetCrashed()), nil
	}
	return decision.Outcome{}, d.staleReport(request)
}

func (d decider) staleReport(request *v1.ReportActorRequest) error {
	return apierr.New(v1.Error_ABORTED, "the report on attempt %d is stale: %s is %s on attempt %d",
		request.GetAttempt(), d.Ref, d.status.GetState(), d.status.GetAttempt())
}

// refusesIdle reports whether the actor must stay awake, though its worker asks to put it to sleep. The worker may
// not have heard of a hold or a snapshot yet. A drain and a preemption override both.
func (d decider) refusesIdle(idle *v1.ReportActorRequest_Idle) bool {
	if idle == nil || idle.GetCause() == v1.Sleep_DRAINED || idle.GetCause() == v1.Sleep_PREEMPTED {
		return false
	}
	return d.status.GetState() == v1.Actor_RUNNING && (len(d.status.GetHolds()) > 0 || d.status.IsSaving())
}

func (d decider) probed(probes *v1.ProbeResults) decision.Outcome {
	if proto.Equal(probes, &v1.ProbeResults{Results: d.status.GetHealthProbeResults(), HealthStatus: d.status.GetHealthStatus()}) {
		return decision.Outcome{}
	}
	return d.Record(&v1.ActorProbed{Probes: probes})
}
