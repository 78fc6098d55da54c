package replicaset

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// observe logs the set's status, as computed from its replicas, if that has changed.
func (d decider) observe() decision.Outcome {
	in := func(state v1.Executable_State) int32 { return int32(d.count(views.ReplicasIn(state))) }
	status := proto.CloneOf(d.set.GetStatus())
	status.ObservedReplicas, status.HealthyReplicas = int32(d.count(views.ActiveReplicas)), int32(d.count(views.HealthyReplicas))
	status.RunningReplicas, status.FailedReplicas = in(v1.Executable_RUNNING), in(v1.Executable_FAILED_TO_START)
	status.FinishedReplicas = in(v1.Executable_FINISHED) + in(v1.Executable_TERMINATED)
	status.Message, status.NextRestartTime = d.statusMessage(in(v1.Executable_PENDING)), d.nextRestart()

	switch healthy := int(status.GetHealthyReplicas()); {
	case healthy >= d.set.GetSpec().Wanted():
		status.HealthStatus = v1.Health_HEALTHY
	case healthy > 0:
		status.HealthStatus = v1.Health_CAUTION
	default:
		status.HealthStatus = v1.Health_UNHEALTHY
	}
	switch {
	case d.deleting():
	case in(v1.Executable_PENDING)+in(v1.Executable_STARTING) > 0 || d.count(views.LeavingReplicas) > 0:
		status.State = v1.ReplicaSet_SCALING
	default:
		status.State = v1.ReplicaSet_STEADY
	}
	if proto.Equal(status, d.set.GetStatus()) {
		return decision.Outcome{}
	}
	return d.Record(&v1.ReplicaSetObserved{Status: status})
}

// statusMessage is the set's message: it names a replica that failed, or else says how many are waiting.
func (d decider) statusMessage(pending int32) string {
	for _, run := range d.state.Replicas(d.Ref, views.EndedReplicas) {
		if status := run.GetStatus(); status.Failed() {
			return fmt.Sprintf("%s is %s: %s", run.GetMetadata().GetName(), status.GetState(), status.GetMessage())
		}
	}
	if pending > 0 {
		return fmt.Sprintf("%d PENDING; each one's message says what it waits for", pending)
	}
	return ""
}

func (d decider) nextRestart() (next *timestamppb.Timestamp) {
	for _, r := range d.restarts() {
		if next == nil || r.due.Before(next.AsTime()) {
			next = timestamppb.New(r.due)
		}
	}
	return next
}
