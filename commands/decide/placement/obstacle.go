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
	if refusal := failedTemplate(template, actor.GetStatus()); refusal != "" {
		return refusal, true
	}
	n := needsOf(state, template, actor)
	if refusal := n.pinToVolumes(state, actor.GetStatus(), false); refusal != "" {
		return refusal, true
	}
	workers := WorkersFor(state, actor.GetMetadata().GetTenant())
	furthest := n.furthestOf(workers)
	if n.relax(furthest, template.GetSpec(), false) {
		furthest = n.furthestOf(workers)
	}
	if furthest >= isConnected {
		return "", false
	}
	return n.whyNone(furthest), false
}

// furthestOf stops at the first worker that would do.
func (n needs) furthestOf(workers []*v1.Worker) (furthest hurdle) {
	for _, worker := range workers {
		if furthest = max(furthest, n.firstFailed(worker, "")); furthest >= isConnected {
			break
		}
	}
	return furthest
}
