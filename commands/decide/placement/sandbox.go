package placement

import (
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
