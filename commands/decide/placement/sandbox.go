package placement

import (
	"fmt"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// NoSandbox is the refusal for a SANDBOX program that no worker can run.
const NoSandbox = "no worker that would do can run sandboxes; `roost doctor` on a worker's machine says why"

// SavedMemory returns what the memory that the actor wakes from needs of a worker, or nil.
// A restart or an upgrade needs that too, since it wakes the old program for its SIGTERM.
func SavedMemory(state Reads, actor *v1.Actor) *v1.SandboxPlatform {
	status := actor.GetStatus()
	if status.GetLatestSnapshot() == "" || status.GetUnsavedOn() != "" && state.Worker(status.GetUnsavedOn()).GetStatus().GetState().Up() {
		return nil
	}
	latest := state.Snapshot(actor.GetMetadata().GetTenant(), status.GetLatestSnapshot())
	needs := latest.GetSpec().GetContent().GetNeeds()
	if needs == nil || state.TemplateOfSnapshot(latest) == nil {
		return nil
	}
	return needs
}

// relax gives up the need at which all workers failed, if the template or force allows that.
func (n *needs) relax(failed hurdle, spec *v1.TemplateSpec, forced bool) bool {
	if n.memory != nil && !forced && spec.GetSnapshots().GetOnMismatch() != v1.SnapshotPolicy_COLD_BOOT {
		return false
	}
	switch {
	case failed == fitsMemory:
		n.memory = nil
	case (failed == hasSandbox || failed == mayPull) && !spec.GetExecutable().NeedsSandbox():
		n.memory, n.sandbox = nil, false
	default:
		return false
	}
	return true
}

func awaitImage(template *v1.Template) Verdict {
	ref, status := kinds.RefOf(template), template.GetStatus()
	if status.GetState() == v1.Template_FAILED {
		return Verdict{Refusal: fmt.Sprintf("%s has no image: %s; mend that, and prepare the template again", ref, status.GetMessage()), Final: true}
	}
	return Verdict{Refusal: fmt.Sprintf("the image of %s is not pinned yet", ref)}
}
