package placement

import (
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Blocker tells an application why one of its sleeping actors could not wake, and whether someone has to act on that. It
// ignores what passes by itself or depends on the moment: full or unreachable workers, quotas, and the needs of saved
// memory.
func Blocker[S Reads](state S, actor *v1.Actor) (obstacle string, final bool) {
	template := state.TemplateOf(actor)
	if template.Unpinned() {
		result := awaitImage(template)
		return result.Refusal, result.Final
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

// furthestOf returns the highest test that any of the workers reaches. It stops at the first suitable worker.
func (n needs) furthestOf(workers []*v1.Worker) (furthest filter) {
	for _, worker := range workers {
		furthest = max(furthest, n.firstFailed(worker, ""))
		if furthest >= isConnected {
			break
		}
	}
	return furthest
}
