package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/syntax/selector"
)

// needs is what an actor asks of a worker.
type needs struct {
	labels    selector.Selector
	limits    *v1.Limits
	resources *v1.Resources
	volumes   []*v1.Volume
	// only is the worker that has the actor's local volumes, if it has any.
	only string
	// sandbox is set if the worker must run sandboxes. memory is what it needs to restore the actor's saved memory, or nil.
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

// pinToVolumes ties an actor with local volumes to their worker. It returns a refusal if the volumes are on a worker that is
// down, and only `force` may go on without that worker.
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
		return fmt.Sprintf(
			"its volumes are on worker %q, which is down; bring that back, or resume with `force` to start with empty ones", holder)
	case status.GetVolumesContested() && worker != v1.Worker_OFFLINE:
		return fmt.Sprintf(
			"worker %q was lost and may still write to its volumes; bring that back or, once it is surely off, resume with `force`", holder)
	}
	return ""
}

// filter is a test that a worker must pass. They are applied in this order, so the highest one that any worker fails is the
// best explanation of why none is suitable.
type filter int

const (
	hasSlots filter = iota
	hasOwnVolumes
	hasLabels
	hasClasses
	isLargeEnough
	hasSandbox
	mayPull
	fitsMemory
	isConnected
	passed
)

// firstFailed returns the first test that the worker fails, or cleared.
func (n needs) firstFailed(worker *v1.Worker, dataWorker string) filter {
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
	case worker.GetStatus().GetUnreachable() && worker.GetMetadata().GetName() != dataWorker:
		return isConnected // the worker with the newest data is waited for until it is LOST
	}
	return passed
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

// whyNone explains that no worker passed, given the highest test that any of them failed.
func (n needs) whyNone(furthest filter) string {
	switch {
	case n.only != "" && furthest <= hasOwnVolumes:
		return fmt.Sprintf("its volumes are on worker %q, which takes no actors now", n.only)
	case furthest == hasLabels:
		return fmt.Sprintf("no worker with slots matches the selector %q", n.labels)
	case furthest == hasClasses:
		return "no worker that matches declares all the storage classes of its volumes"
	case furthest == isLargeEnough:
		return fmt.Sprintf(
			"no worker that matches has the capacity for its limits (%s); lower those, "+
				"or have the admin raise a worker's --cpu or --memory", Describe(n.resources))
	case furthest == hasSandbox:
		return NoSandbox
	case furthest == mayPull:
		return fmt.Sprintf(
			"its pull secret is of %s, which the token of no suitable worker covers; have the admin run a worker for both tenants",
			kinds.RefOf(n.pullSecretOwners[0]))
	case furthest == isConnected:
		return "no worker that would do is connected"
	default:
		return "no worker offers slots; start the server with --slots, or run a worker"
	}
}

// relax drops the need for saved memory or for a sandbox, if that is where the workers failed and the template or `force`
// allows it. It reports whether it did.
func (n *needs) relax(failed filter, spec *v1.TemplateSpec, forced bool) bool {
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
