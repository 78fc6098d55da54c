package roostv1

import (
	"cmp"
	"slices"
	"strings"
)

// Host is the worker that has work to do for the actor or keeps its data, if any.
func (x *ActorStatus) Host() string {
	return cmp.Or(x.GetWorker(), x.GetUnsavedOn())
}

// Concerns reports whether a worker has to know how the actor stands.
func (x *ActorStatus) Concerns(worker string) bool {
	return x.Host() == worker || slices.Contains(x.GetStrandedOn(), worker) || x.SalvageWorker() == worker ||
		x.GetState() == Actor_DELETING && slices.ContainsFunc(x.GetSalvage(), func(kept *Salvage) bool { return kept.GetWorker() == worker })
}

// SalvageWorker is the worker that is saving salvaged data of the actor, if any is.
func (x *ActorStatus) SalvageWorker() string {
	if x.GetSalvageUpload().GetFailure() != nil {
		return ""
	}
	return x.GetSalvageUpload().GetWorker()
}

// SalvageAttempt stands for the attempt in the upload of salvaged data, which belongs to none.
const SalvageAttempt = 0

// HasUnsavedWork reports whether a worker has state of the actor that is in no snapshot.
func (x *ActorStatus) HasUnsavedWork() bool { return x.GetUnsavedOn() != "" && !x.GetFullySaved() }

// AwaitsParent reports whether the actor is a fork whose snapshot is still being taken.
func (x *ActorStatus) AwaitsParent() bool { return x.GetOrigin().GetSnapshotDeadline() != nil }

// Pin is the reason for which the actor keeps a snapshot until it is deleted, if there is one.
func (x *ActorStatus) Pin(snapshot string) PinnedSnapshot_Reason {
	for _, pinned := range x.GetPinnedSnapshots() {
		if pinned.GetName() == snapshot {
			return pinned.GetReason()
		}
	}
	return PinnedSnapshot_REASON_UNSPECIFIED
}

// WaitsForSlot reports whether the actor should run, and lacks only a slot.
func (x *ActorStatus) WaitsForSlot() bool {
	return x.GetGoal() == Actor_RUNNING && (x.GetWorker() == "" || x.GetState() == Actor_PAUSED)
}

// TemplateIn returns the tenant and name of the template of an actor in a tenant.
func (x *ActorSpec) TemplateIn(tenant string) (owner, name string) {
	if owner, name, named := strings.Cut(x.GetTemplate(), "/"); named {
		return owner, name
	}
	return tenant, x.GetTemplate()
}

// Up reports whether a worker in this state does what it is told.
func (x Worker_State) Up() bool {
	return x == Worker_ACTIVE || x == Worker_DRAINING || x == Worker_DRAINED
}

// CanBeDrained reports whether the actor is at a point where its worker can be asked
// to save it. After a failed save that would only fail again.
func (x *ActorStatus) CanBeDrained() bool {
	if x.GetState() == Actor_CRASHED {
		return x.GetUnsavedOn() != "" && x.GetCrashCause() != ActorCrashed_SAVE_FAILED
	}
	return x.GetState() == Actor_RUNNING || x.GetState() == Actor_PAUSED
}

// OwnFault reports whether a crash is the program's doing, and not its worker's.
func (x ActorCrashed_Cause) OwnFault() bool {
	return x == ActorCrashed_START_FAILED || x == ActorCrashed_EXITED || x == ActorCrashed_MEMORY_LIMIT || x == ActorCrashed_DISK_LIMIT
}
