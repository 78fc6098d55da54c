package placement

import (
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Obstacle is the views.WakeCheck of applications. Workers that are full or unreachable for now
// are no obstacle, and neither are quotas or saved memory.
func Obstacle[S Reads](state S, actor *v1.Actor) (obstacle string, final bool) {
	template := state.TemplateOf(actor)
	if template.Unpinned() {
		verdict := awaitImage(template)
		return verdict.Refusal, verdict.Final
	}
	n := needsOf(template, actor)
	if refusal := n.pinToVolumes(state, actor.GetStatus(), false); refusal != "" {
		return refusal, true
	}
	var furthest hurdle
	for _, worker := range state.ActiveWorkers() {
		if furthest = max(furthest, n.firstFailed(worker, "")); furthest >= isConnected {
			return "", false
		}
	}
	return n.whyNone(furthest), false
}
