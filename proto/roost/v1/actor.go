package roostv1

import "cmp"

// Host is the worker that has work to do for the actor or keeps its data, if any.
func (x *ActorStatus) Host() string {
	return cmp.Or(x.GetWorker(), x.GetUnsavedOn())
}

// WaitsForSlot reports whether the actor should run and has no worker yet.
func (x *ActorStatus) WaitsForSlot() bool {
	return x.GetGoal() == Actor_RUNNING && x.GetWorker() == ""
}
