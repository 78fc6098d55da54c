package actor

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (s subject) nextCount() *timestamppb.Timestamp {
	if s.policy.UsageInterval == 0 {
		return nil
	}
	return s.in(s.policy.UsageInterval)
}

// countUsage puts the count off while the worker may be dead. After an outage of the
// server nothing else would tell since when.
func (s subject) countUsage() decision.Outcome {
	counted, worker := &v1.ActorUsageCounted{NextCountTime: s.nextCount()}, s.state.Worker(s.status.GetWorker()).GetStatus()
	lastLook := s.status.CountDue().AsTime().Add(-s.policy.UsageInterval)
	if worker.GetState().Up() && !worker.GetUnreachable() && !s.Since.After(lastLook) {
		counted.Until = timestamppb.New(s.Time)
	}
	return s.Record(counted)
}

// lastHeartbeat is nil unless the actor's worker is lost. If the server has not heard that one, the last count stands in.
func (s subject) lastHeartbeat() *timestamppb.Timestamp {
	if worker := s.state.Worker(s.status.GetWorker()).GetStatus(); worker.GetState() == v1.Worker_LOST {
		return cmp.Or(worker.GetLastHeartbeatTime(), s.status.GetUsage().GetCountTime())
	}
	return nil
}

// lastAlive is nil unless the report is from a worker that has restarted.
func (s subject) lastAlive(request *v1.ReportActorRequest) *timestamppb.Timestamp {
	if request.GetDownFor() == nil {
		return nil
	}
	return s.in(-request.GetDownFor().AsDuration())
}

// awakeUntil ends the awake time before an outcome of a worker's failure, unless lastAlive is nil.
func (s subject) awakeUntil(lastAlive *timestamppb.Timestamp, outcome decision.Outcome) decision.Outcome {
	if lastAlive == nil || !s.status.GetHoldsSlot() {
		return outcome
	}
	for _, fact := range outcome.Facts {
		if crashed, ok := fact.Event.(*v1.ActorCrashed); ok {
			crashed.LastHeartbeatTime = lastAlive
			return outcome
		}
	}
	return s.Record(&v1.ActorUsageInterrupted{LastHeartbeatTime: lastAlive}).Then(outcome)
}

// evacuateMetered is evacuate, which ends the awake time at a lost worker's last heartbeat.
func evacuateMetered(s subject, _ *v1.EvacuateActorRequest) (decision.Outcome, error) {
	outcome := s.evacuate()
	if len(outcome.Facts) > 0 {
		outcome = s.awakeUntil(s.lastHeartbeat(), outcome)
	}
	return s.abandonSalvage().Then(outcome), nil
}

// reportWithUpkeep takes the reports on the current attempt that bear on holds, snapshots
// and usage. It leaves the others to report.
func reportWithUpkeep(s subject, request *v1.ReportActorRequest) (decision.Outcome, error) {
	current := request.GetUid() == s.actor.GetMetadata().GetUid() && request.GetAttempt() == s.status.GetAttempt()
	switch result := request.GetSnapshotted(); {
	case !current:
	case request.GetIdle() != nil && request.GetIdle().GetCause() != v1.Sleep_DRAINED && request.GetIdle().GetCause() != v1.Sleep_PREEMPTED && s.keptAwake():
		return s.wrongState("it is held, or is being saved")
	case s.status.IsSaving() && result.GetSnapshot() == s.status.GetPendingSnapshot():
		return s.finishSave(result), nil
	case request.GetTakenOver():
		return s.awakeUntil(s.lastAlive(request), decision.Outcome{}), nil
	}
	outcome, err := report(s, request)
	if err != nil {
		return outcome, err
	}
	return s.awakeUntil(s.lastAlive(request), outcome), nil
}
