// Package placement chooses the worker on which an actor wakes; start at Find. It is pure, so it serves two callers: the
// decision that places an actor, and the placer, which uses it to know when to ask for that decision and which actor to put
// to sleep.
package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Reads is the state that placement needs.
type Reads interface {
	rules.StorageReads
	AwakeActors(tenant string) int
	TemplateOf(*v1.Actor) *v1.Template
	TemplateOfSnapshot(*v1.Snapshot) *v1.Template
	LimitsInUse(tenant string) v1.Amounts
	Worker(name string) *v1.Worker
	ActiveWorkers() []*v1.Worker
	UsedSlots(worker string) int
	Reserved(worker string) *v1.Resources
}

// Result is the result of a placement. It has one of Worker, Move and Refusal.
type Result struct {
	Worker *v1.Worker
	// Move means that the actor must be suspended first: it cannot wake on the worker that has its data, or it is to be
	// restarted.
	Move    bool
	Refusal string
	// Final is set if someone has to act on the refusal, so that waiting is of no use.
	Final bool
	// WorkerDown is set if the actor's unsaved work or its volumes are on a worker that is down.
	WorkerDown bool
	// AtQuota is set if it is the tenant that has no room, so that only one of its own actors can make some.
	AtQuota bool
	// Full are the workers that would take the actor if they had room, in groups of falling preference.
	Full [][]string
	// Short says how much capacity each of the full workers lacks. One that lacks only a slot is left out.
	Short map[string]*v1.Resources
	// Eligible counts the workers that would take the actor, whether or not they have room now.
	Eligible int
	// Needs is what the actor would take of a worker's capacity, or nil.
	Needs *v1.Resources
	// Limits are those that its sandbox would have, or nil.
	Limits *v1.Limits
}

// Find chooses a worker for an actor, and checks its tenant's state, limits and quotas. Forced is the resume's `force`,
// which accepts the loss of unsaved work, memory or local volumes.
func Find(state Reads, actor *v1.Actor, forced bool) Result {
	result := findServing(state, actor, forced)
	if result.Eligible == 0 {
		return result
	}
	tenant := state.Tenant(actor.GetMetadata().GetTenant())
	if err := cmp.Or(CheckTenant(state, actor), rules.CheckMaxima(tenant, result.Limits)); err != nil {
		return Result{Refusal: apierr.From(err).GetMessage(), Final: true, Eligible: result.Eligible}
	}
	err := cmp.Or(rules.AwakeQuota.Check(tenant, 1, state.AwakeActors), rules.RoomForLimits(tenant, result.Limits, state.LimitsInUse))
	if err != nil {
		return Result{Refusal: apierr.From(err).GetMessage(), AtQuota: true, Eligible: result.Eligible}
	}
	return result
}

// CheckTenant returns an error if the actor's tenant lets it wake on no worker at all. The quota of snapshots is enforced
// here, at the wake, since a suspend must never be refused for it.
func CheckTenant(state Reads, actor *v1.Actor) error {
	name, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	tenant := state.Tenant(name)
	if err := rules.RequireReady(name, tenant); err != nil || status.GetUnsavedOn() != "" || status.GetHoldsSlot() {
		return err
	}
	return rules.RoomForSnapshots(state, tenant, 1)
}

// findWorker prefers the worker that has the actor's newest data, then the one where it
// last ran, then the one with the most free slots.
func findWorker(state Reads, actor *v1.Actor, forced bool) Result {
	status, template := actor.GetStatus(), state.TemplateOf(actor)
	if status.AwaitsParent() {
		return Result{Refusal: "the snapshot that it is forked from is still being taken"}
	}
	// A restart or an upgrade starts the spec's template from a snapshot, so unsaved data is saved first.
	if status.BootsCold() {
		if status.GetUnsavedOn() == "" || !state.Worker(status.GetUnsavedOn()).GetStatus().GetState().Up() {
			template = state.TemplateOf(&v1.Actor{Metadata: actor.GetMetadata(), Spec: actor.GetSpec()})
		} else if status.GetCrashCause() != v1.ActorCrashed_SAVE_FAILED {
			return Result{Move: true, Eligible: 1}
		}
	}
	if template.Unpinned() {
		return awaitImage(template)
	}
	if refusal := failedTemplate(template, status); refusal != "" {
		return Result{Refusal: refusal, Final: true}
	}
	n := needsOf(state, template, actor)
	n.memory = SavedMemory(state, actor)
	if n.memory != nil && status.BootsCold() {
		n.addPullSecret(state, state.TemplateOf(actor), actor) // the old program is woken first, for its SIGTERM
	}
	if refusal := cmp.Or(n.pinToVolumes(state, status, forced), awaitWorker(state, actor, forced)); refusal != "" {
		return Result{Refusal: refusal, Final: true, WorkerDown: true}
	}
	// dataWorker is the worker that has the actor's newest data, if it is up.
	dataWorker := status.GetUnsavedOn()
	if dataWorker != "" && !state.Worker(dataWorker).GetStatus().GetState().Up() {
		dataWorker = ""
	}
	found := n.scan(state, status.GetLastWorker(), dataWorker)
	if found.eligible == 0 && n.relax(found.furthest, template.GetSpec(), forced) {
		found = n.scan(state, status.GetLastWorker(), dataWorker)
	}
	return n.choose(found, dataWorker, status)
}

// choose turns the candidates into a worker, a move or a refusal.
func (n needs) choose(found candidates, dataWorker string, status *v1.ActorStatus) Result {
	result := Result{Needs: n.resources, Limits: n.limits, Eligible: found.eligible, Short: found.short}
	// A move saves the actor. If the last save failed, one for each request would only fail again.
	mayMove := status.GetCrashCause() != v1.ActorCrashed_SAVE_FAILED
	switch {
	case found.best != nil && (dataWorker == "" || found.best.GetMetadata().GetName() == dataWorker):
		result.Worker = found.best
	case dataWorker != "" && mayMove && (found.best != nil || len(found.full) > 0 && !slices.Contains(found.full, dataWorker)):
		result.Move = true
	case dataWorker != "" && slices.Contains(found.full, dataWorker):
		result.Refusal, result.Full = found.whyFull(), [][]string{{dataWorker}}
		if mayMove {
			result.Full = append(result.Full, found.full)
		}
	case dataWorker != "" && found.eligible > 0:
		result.Refusal = fmt.Sprintf(
			"its newest data could not be saved and is on worker %q, which cannot run it; suspend it, or revert it", dataWorker)
	case found.eligible > 0:
		result.Refusal, result.Full = found.whyFull(), [][]string{found.full}
	case found.furthest == fitsMemory:
		result.Final = true
		result.Refusal = fmt.Sprintf("its saved memory needs %s, which no worker that would do has; "+
			"add one, or resume with `force` to start it afresh over its data directory", found.lacking)
	default:
		result.Refusal = n.whyNone(found.furthest)
	}
	return result
}
