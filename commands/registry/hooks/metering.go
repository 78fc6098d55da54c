package hooks

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// InterruptAwakeTime ends the count of each awake actor's time where a step of the clock begins, and starts it again after.
var InterruptAwakeTime = &decision.ClockStep{
	Affected: func(state views.State) (actors []kinds.Ref) {
		for _, worker := range state.Workers() {
			actors = append(actors, state.Indexed(kinds.Actor, views.ActorsOnKey(worker.GetMetadata().GetName()))...)
		}
		return actors
	},
	Decide: func(state views.State, stamp decision.Stamp, from time.Time) decision.Outcome {
		if !state.Actor(stamp.Ref.Tenant, stamp.Ref.Name).GetStatus().GetHoldsSlot() {
			return decision.Outcome{}
		}
		return stamp.Record(&v1.ActorUsageInterrupted{LastHeartbeatTime: timestamppb.New(from)})
	},
}

// ActorActivity times a wake from its request to the actor's start.
func ActorActivity(before kinds.Object, event proto.Message) views.Activity {
	if _, started := event.(*v1.ActorStarted); !started {
		return views.Activity{}
	}
	actor, _ := before.(*v1.Actor)
	return views.Activity{WakeRequestTime: actor.GetStatus().GetResumeRequestTime()}
}

// TenantActivity ends a tenant's figures with the tenant.
func TenantActivity(_ kinds.Object, event proto.Message) views.Activity {
	_, deleted := event.(*v1.TenantDeleted)
	return views.Activity{TenantDeleted: deleted}
}
