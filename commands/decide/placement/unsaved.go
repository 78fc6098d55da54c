package placement

import (
	"fmt"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// MayDropUnsaved reports whether someone has allowed the actor to go on from its latest snapshot
// if its unsaved work is out of reach: the caller, its template, or whoever deleted the worker.
func MayDropUnsaved(state Reads, actor *v1.Actor, forced bool) bool {
	status := actor.GetStatus()
	if forced || !status.HasUnsavedWork() || state.TemplateOf(actor).GetSpec().GetOnWorkerLoss() == v1.TemplateSpec_RESTORE {
		return true
	}
	// A worker that was created after the actor's last start is another one with the same name: the first was deleted.
	worker := state.Worker(status.GetUnsavedOn())
	return worker == nil || worker.GetMetadata().GetCreateTime().AsTime().After(status.GetStartTime().AsTime())
}

// awaitWorker returns a refusal if the actor must wait for the worker that has its unsaved work.
func awaitWorker(state Reads, actor *v1.Actor, forced bool) string {
	holder := actor.GetStatus().GetUnsavedOn()
	if MayDropUnsaved(state, actor, forced) || state.Worker(holder).GetStatus().GetState().Up() {
		return ""
	}
	return fmt.Sprintf(
		"its unsaved work is on worker %q, which is down; bring that back or, "+
			"to go on from its latest snapshot without that work, resume with `force` or delete the worker", holder)
}
