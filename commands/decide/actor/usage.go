package actor

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (p Policy) nextCount(d decider) *timestamppb.Timestamp {
	if p.UsageInterval == 0 {
		return nil
	}
	return d.in(p.UsageInterval)
}

// countUsage counts the awake time up to now. It only sets the next time if the worker may be dead: it is unreachable, or
// the server has had an outage since the last count. The last count then remains the last time at which the worker is known
// to have lived.
func (p Policy) countUsage(d decider) decision.Outcome {
	counted := &v1.ActorUsageCounted{NextCountTime: p.nextCount(d)}
	worker := d.state.Worker(d.status.GetWorker()).GetStatus()
	lastCount := d.status.CountDue().AsTime().Add(-p.UsageInterval)
	if worker.GetState().Up() && !worker.GetUnreachable() && !d.UpSince.After(lastCount) {
		counted.Until = timestamppb.New(d.Time)
	}
	return d.Record(counted)
}

// lastHeartbeat returns the last heartbeat of the actor's worker if that is LOST, and otherwise nil. If the server has not
// heard from the worker since it restarted, the time of the last count stands in.
func (d decider) lastHeartbeat() *timestamppb.Timestamp {
	if worker := d.state.Worker(d.status.GetWorker()).GetStatus(); worker.GetState() == v1.Worker_LOST {
		return cmp.Or(worker.GetLastHeartbeatTime(), d.status.GetUsage().GetCountTime())
	}
	return nil
}

// lastAlive returns when a worker that has restarted was last alive before that. It is nil for any other report.
func (d decider) lastAlive(request *v1.ReportActorRequest) *timestamppb.Timestamp {
	if request.GetDownFor() == nil {
		return nil
	}
	return d.in(-request.GetDownFor().AsDuration())
}

// awakeUntil makes an outcome end the awake time at lastAlive, when the worker failed. It does nothing if that is nil.
func (d decider) awakeUntil(lastAlive *timestamppb.Timestamp, outcome decision.Outcome) decision.Outcome {
	if lastAlive == nil || !d.status.GetHoldsSlot() {
		return outcome
	}
	for _, fact := range outcome.Facts {
		if crashed, ok := fact.Event.(*v1.ActorCrashed); ok {
			crashed.LastHeartbeatTime = lastAlive
			return outcome
		}
	}
	return d.Record(&v1.ActorUsageInterrupted{LastHeartbeatTime: lastAlive}).Then(outcome)
}
