package backup

import (
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// DetachWorkers decides the first events of a restored log. No worker of the old log can join it, so each
// is lost and has nothing of any actor. End is the time of the old log's last commit. It is pure.
func DetachWorkers(state views.State, saves *Saves, end time.Time) (facts []decision.Fact, lost Unsaved) {
	for actor := range allActors(state) {
		if !views.NeedsRestore(actor.GetStatus()) {
			continue
		}
		restored := &v1.ActorRestored{LastHeartbeatTime: timestamppb.New(end)}
		if saves.Lacks(actor) {
			restored.DataLoss = fmt.Sprintf("the work since %s is lost; it was not saved for the backup that was restored",
				lastSave(state, actor))
			lost.Add(kinds.RefOf(actor), fmt.Sprintf("what it did since %s is lost", lastSave(state, actor)))
		}
		facts = append(facts, decision.Fact{Ref: kinds.RefOf(actor), Event: restored})
	}
	for _, worker := range state.Workers() {
		if worker.GetStatus().GetState().Up() {
			event := &v1.WorkerLost{Message: "it belongs to the log from before a restore", LastHeartbeatTime: timestamppb.New(end)}
			facts = append(facts, decision.Fact{Ref: kinds.RefOf(worker), Event: event})
		}
	}
	return facts, lost
}

func lastSave(state views.State, actor *v1.Actor) string {
	name := actor.GetStatus().GetLatestSnapshot()
	if name == "" {
		return "the actor was made"
	}
	taken := state.Snapshot(actor.GetMetadata().GetTenant(), name).GetMetadata().GetCreateTime().AsTime()
	return fmt.Sprintf("snapshot %q of %s", name, taken.Format(time.RFC3339))
}

// allActors includes the sleeping ones, since a worker that was deleted may be named in their status.
func allActors(state views.State) iter.Seq[*v1.Actor] {
	const pageSize = 1000
	return func(yield func(*v1.Actor) bool) {
		for _, tenant := range state.Tenants() {
			names := state.NamesAfter(kinds.Actor.Ref(tenant.Name, ""), pageSize)
			for len(names) > 0 {
				for _, name := range names {
					if !yield(state.Actor(tenant.Name, name)) {
						return
					}
				}
				names = state.NamesAfter(kinds.Actor.Ref(tenant.Name, names[len(names)-1]), pageSize)
			}
		}
	}
}
