// Package placement says where an actor can wake. It is pure, so the writer decides by
// it and the placer knows from it when to ask, and whom to put to sleep.
package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/syntax/selector"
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

// Verdict has Worker, Move or Refusal.
type Verdict struct {
	Worker *v1.Worker
	// Move means that the actor must be suspended first, since it cannot wake where its data is, or is to start afresh.
	Move    bool
	Refusal string
	// Final is set if someone has to act on the refusal, so that waiting is of no use.
	Final bool
	// WorkerDown is set if the refusal is for want of a worker that has something of the actor's.
	WorkerDown bool
	// AtQuota is set if it is the tenant that has no room, so that only one of its own actors can make some.
	AtQuota bool
	// Full are the workers that would take the actor if they had room, in groups of falling preference.
	Full [][]string
	// Short has, for those of them that lack capacity, how much.
	Short map[string]*v1.Resources
	// Eligible counts the workers that would, with or without room.
	Eligible int
	// Needs is what the actor would take of a worker's capacity, or nil.
	Needs *v1.Resources
	// Limits are those that its sandbox would have, or nil.
	Limits *v1.Limits
}

// findWorker prefers the worker that has the actor's newest data, then the one where it
// last ran, then the one with the most free slots.
func findWorker(state Reads, actor *v1.Actor, forced bool) Verdict {
	status, template := actor.GetStatus(), state.TemplateOf(actor)
	if status.AwaitsParent() {
		return Verdict{Refusal: "the snapshot that it is forked from is still being taken"}
	}
	if status.BootsCold() {
		if status.GetUnsavedOn() == "" || !state.Worker(status.GetUnsavedOn()).GetStatus().GetState().Up() {
			template = state.TemplateOf(&v1.Actor{Metadata: actor.GetMetadata(), Spec: actor.GetSpec()})
		} else if status.GetCrashCause() != v1.ActorCrashed_SAVE_FAILED {
			return Verdict{Move: true, Eligible: 1}
		}
	}
	if template.Unpinned() {
		return awaitImage(template)
	}
	if refusal := failedTemplate(template, status); refusal != "" {
		return Verdict{Refusal: refusal, Final: true}
	}
	n := needsOf(state, template, actor)
	n.memory = SavedMemory(state, actor)
	if n.memory != nil && status.BootsCold() {
		n.addPullSecret(state, state.TemplateOf(actor), actor) // the old program is woken first, for its SIGTERM
	}
	if refusal := cmp.Or(n.pinToVolumes(state, status, forced), awaitWorker(state, actor, forced)); refusal != "" {
		return Verdict{Refusal: refusal, Final: true, WorkerDown: true}
	}
	keeper := status.GetUnsavedOn()
	if keeper != "" && !state.Worker(keeper).GetStatus().GetState().Up() {
		keeper = ""
	}
	found := n.survey(state, status.GetLastWorker(), keeper)
	if found.eligible == 0 && n.relax(found.furthest, template.GetSpec(), forced) {
		found = n.survey(state, status.GetLastWorker(), keeper)
	}
	verdict := Verdict{Needs: n.resources, Limits: n.limits, Eligible: found.eligible, Short: found.short}
	// After a failed save, another try at each request would only fail again.
	mayMove := status.GetCrashCause() != v1.ActorCrashed_SAVE_FAILED
	switch {
	case found.best != nil && (keeper == "" || found.best.GetMetadata().GetName() == keeper):
		verdict.Worker = found.best
	case keeper != "" && mayMove && (found.best != nil || len(found.full) > 0 && !slices.Contains(found.full, keeper)):
		verdict.Move = true
	case keeper != "" && slices.Contains(found.full, keeper):
		if verdict.Refusal, verdict.Full = found.fullness(), [][]string{{keeper}}; mayMove {
			verdict.Full = append(verdict.Full, found.full)
		}
	case keeper != "" && found.eligible > 0:
		verdict.Refusal = fmt.Sprintf("its newest data could not be saved and is on worker %q, which cannot run it; suspend it, or revert it", keeper)
	case found.eligible > 0:
		verdict.Refusal, verdict.Full = found.fullness(), [][]string{found.full}
	case found.furthest == fitsMemory:
		verdict.Refusal, verdict.Final = fmt.Sprintf("its saved memory needs %s, which no worker that would do has; add one, or resume with `force` to start it afresh over its data directory", found.lacking), true
	default:
		verdict.Refusal = n.whyNone(found.furthest)
	}
	return verdict
}

// MayDropUnsaved reports whether someone has allowed the actor to go on from its latest snapshot
// if its unsaved work is out of reach: the caller, its template, or whoever deleted the worker.
func MayDropUnsaved(state Reads, actor *v1.Actor, forced bool) bool {
	status := actor.GetStatus()
	if forced || !status.HasUnsavedWork() || state.TemplateOf(actor).GetSpec().GetOnWorkerLoss() == v1.TemplateSpec_RESTORE {
		return true
	}
	// A worker that is younger than the actor's last start has been deleted since, and its name used again.
	worker := state.Worker(status.GetUnsavedOn())
	return worker == nil || worker.GetMetadata().GetCreateTime().AsTime().After(status.GetStartTime().AsTime())
}

// awaitWorker returns a refusal if the actor must wait for the worker that has its unsaved work.
func awaitWorker(state Reads, actor *v1.Actor, forced bool) string {
	holder := actor.GetStatus().GetUnsavedOn()
	if MayDropUnsaved(state, actor, forced) || state.Worker(holder).GetStatus().GetState().Up() {
		return ""
	}
	return fmt.Sprintf("its unsaved work is on worker %q, which is down; bring that back or, to go on from its latest snapshot without that work, resume with `force` or delete the worker", holder)
}

// needs is what an actor asks of a worker.
type needs struct {
	labels    selector.Selector
	limits    *v1.Limits
	resources *v1.Resources
	volumes   []*v1.Volume
	// only is the worker that has its local volumes.
	only string
	// sandbox is set if the worker must run sandboxes, and memory if it must restore one.
	sandbox bool
	memory  *v1.SandboxPlatform
	// pullSecretOwners are the other tenants whose secrets the worker is given to pull the actor's images.
	pullSecretOwners []*v1.Tenant
}

func needsOf(state Reads, template *v1.Template, actor *v1.Actor) needs {
	spec := template.GetSpec()
	n := needs{labels: selector.OfWorkers(spec.GetWorkerSelector(), actor.GetSpec().GetWorkerSelector()), volumes: spec.GetVolumes()}
	n.sandbox = spec.GetExecutable().GetExecutionType() == v1.ExecutableSpec_SANDBOX
	n.limits = limitsOf(state, template, actor)
	n.addPullSecret(state, template, actor)
	if limits := cmp.Or(n.limits, spec.GetResources().GetLimits()); limits != nil {
		n.resources = quantity.OfLimits(limits).Resources()
	}
	return n
}

// addPullSecret notes the owner of a published template's pull secret. A worker that is limited to other tenants is never given it.
func (n *needs) addPullSecret(state Reads, template *v1.Template, actor *v1.Actor) {
	owner := template.GetMetadata().GetTenant()
	if template.GetSpec().GetExecutable().GetSandbox().GetPullSecret() != "" && owner != actor.GetMetadata().GetTenant() {
		n.pullSecretOwners = append(n.pullSecretOwners, state.Tenant(owner))
	}
}

// pinToVolumes returns a refusal if the actor cannot leave a worker that is down unasked.
func (n *needs) pinToVolumes(state Reads, status *v1.ActorStatus, forced bool) string {
	holder := status.GetVolumeWorker()
	if holder == "" {
		return ""
	}
	local := slices.ContainsFunc(status.GetVolumes(), func(volume *v1.VolumeStatus) bool {
		return !volume.GetShared() && volume.GetState() == v1.VolumeStatus_CREATED
	})
	switch worker := state.Worker(holder).GetStatus().GetState(); {
	case worker.Up() && local:
		n.only = holder
	case worker.Up() || forced:
	case local:
		return fmt.Sprintf("its volumes are on worker %q, which is down; bring that back, or resume with `force` to start with empty ones", holder)
	case status.GetVolumesContested() && worker != v1.Worker_OFFLINE:
		return fmt.Sprintf("worker %q was lost and may still write to its volumes; bring that back or, once it is surely off, resume with `force`", holder)
	}
	return ""
}

// hurdle is a test that a worker must pass, in the order in which they are put.
type hurdle int

const (
	hasSlots hurdle = iota
	hasOwnVolumes
	hasLabels
	hasClasses
	isLargeEnough
	hasSandbox
	mayPull
	fitsMemory
	isConnected
	cleared
)

func (n needs) firstFailed(worker *v1.Worker, keeper string) hurdle {
	spec := worker.GetSpec()
	switch {
	case spec.GetSlots() == 0:
		return hasSlots
	case n.only != "" && n.only != worker.GetMetadata().GetName():
		return hasOwnVolumes
	case !n.labels.Matches(worker.GetMetadata().GetLabels()):
		return hasLabels
	case slices.ContainsFunc(n.volumes, func(volume *v1.Volume) bool { return ClassOf(worker, volume) == nil }):
		return hasClasses
	case Shortfall(n.resources, spec.GetCapacity(), nil) != nil:
		return isLargeEnough
	case n.sandbox && spec.GetSandbox() == nil:
		return hasSandbox
	case spec.GetSandbox() != nil && slices.ContainsFunc(n.pullSecretOwners, func(owner *v1.Tenant) bool { return !serves(worker, owner) }):
		return mayPull
	case n.memory != nil && spec.GetSandbox().Lacks(n.memory) != "":
		return fitsMemory
	case worker.GetStatus().GetUnreachable() && worker.GetMetadata().GetName() != keeper:
		return isConnected // the one with the newest data is waited for, until it is lost
	}
	return cleared
}

// ClassOf returns nil if the worker does not declare the volume's class.
func ClassOf(worker *v1.Worker, volume *v1.Volume) *v1.VolumeClass {
	for _, class := range worker.GetSpec().GetVolumeClasses() {
		if class.GetName() == volume.GetStorageClass() {
			return class
		}
	}
	return nil
}

func (n needs) whyNone(furthest hurdle) string {
	switch {
	case n.only != "" && furthest <= hasOwnVolumes:
		return fmt.Sprintf("its volumes are on worker %q, which takes no actors now", n.only)
	case furthest == hasLabels:
		return fmt.Sprintf("no worker with slots matches the selector %q", n.labels)
	case furthest == hasClasses:
		return "no worker that matches declares all the storage classes of its volumes"
	case furthest == isLargeEnough:
		return fmt.Sprintf("no worker that matches has the capacity for its limits (%s); lower those, or have the admin raise a worker's --cpu or --memory", Describe(n.resources))
	case furthest == hasSandbox:
		return NoSandbox
	case furthest == mayPull:
		return fmt.Sprintf("its pull secret is of %s, which the token of no suitable worker covers; have the admin run a worker for both tenants",
			kinds.RefOf(n.pullSecretOwners[0]))
	case furthest == isConnected:
		return "no worker that would do is connected"
	default:
		return "no worker offers slots; start the server with --slots, or run a worker"
	}
}

// findings are how the active workers stand towards an actor.
type findings struct {
	best            *v1.Worker
	full            []string
	eligible, slots int
	short           map[string]*v1.Resources
	furthest        hurdle
	// lacking is what one of them lacks to restore the actor's memory.
	lacking string
}

func (n needs) survey(state Reads, last, keeper string) (found findings) {
	bestRank := 0
	for _, worker := range state.ActiveWorkers() {
		failed := n.firstFailed(worker, keeper)
		if failed == fitsMemory {
			found.lacking = worker.GetSpec().GetSandbox().Lacks(n.memory)
		}
		if found.furthest = max(found.furthest, failed); failed != cleared {
			continue
		}
		name, slots := worker.GetMetadata().GetName(), int(worker.GetSpec().GetSlots())
		found.eligible, found.slots = found.eligible+1, found.slots+slots
		rank := slots - state.UsedSlots(name)
		if n.resources != nil {
			found.noteShortfall(name, Shortfall(n.resources, worker.GetSpec().GetCapacity(), state.Reserved(name)))
		}
		switch {
		case rank <= 0 || found.short[name] != nil:
			found.full = append(found.full, name)
			continue
		case name == keeper:
			rank = math.MaxInt
		case name == last:
			rank = math.MaxInt - 1
		}
		if rank > bestRank {
			found.best, bestRank = worker, rank
		}
	}
	return found
}

func (f *findings) noteShortfall(worker string, shortfall *v1.Resources) {
	if shortfall != nil && f.short == nil {
		f.short = map[string]*v1.Resources{}
	}
	if shortfall != nil {
		f.short[worker] = shortfall
	}
}

func (f *findings) fullness() string {
	if len(f.short) > 0 {
		return "no worker has both a free slot and enough capacity left; suspend another actor or add capacity"
	}
	return fmt.Sprintf("no slot is free, of %d; suspend another actor or add slots", f.slots)
}
