package executable

import (
	"cmp"
	"fmt"
	"math"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/selector"
)

// choice is the worker for a run, or why there is none.
type choice struct {
	worker, refusal string
	// ownReason is set if the refusal follows from the run's limits, so that a smaller run behind it may still fit.
	ownReason bool
}

func (c choice) waiting() *v1.ExecutableWaiting {
	return &v1.ExecutableWaiting{Message: "waiting for a worker: " + c.refusal}
}

// place looks again for a worker for a run that has none. It returns RESOURCE_EXHAUSTED if the
// run has to go on waiting, and the runs behind it that need the same workers would have to as well.
func place(p *Plan, run *v1.Executable, _ *v1.PlaceExecutableRequest) error {
	status := run.GetStatus()
	if status.GetState() != v1.Executable_PENDING || status.GetWorker() != "" {
		return nil
	}
	limits := p.limitsOf(run.GetSpec())
	if p.atQuota(limits) != nil {
		return nil //nolint:nilerr // with an error, the runs of other tenants would wait behind it
	}
	switch found := p.findWorker(run.GetSpec(), limits); {
	case found.worker != "":
		p.record(p.stamp.Ref, &v1.ExecutablePlaced{Worker: found.worker, Limits: limits})
		p.startIfFree(p.stamp.Ref, run.GetSpec())
	case !found.ownReason:
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s", found.refusal)
	case found.waiting().GetMessage() != status.GetMessage():
		p.record(p.stamp.Ref, found.waiting())
	}
	return nil
}

// findWorker chooses a worker and counts the run against it. A run that prefers a sandbox goes to a
// worker without sandboxes only if no suitable worker has them.
func (p *Plan) findWorker(spec *v1.ExecutableSpec, limits *v1.Limits) choice {
	found := p.leastLoaded(spec, limits, spec.GetExecutionType() == v1.ExecutableSpec_SANDBOX)
	if found.refusal == placement.NoSandbox && !spec.NeedsSandbox() {
		found = p.leastLoaded(spec, limits, false)
	}
	if found.worker != "" {
		p.placed[found.worker]++
		p.reserved[found.worker] = p.reserved[found.worker].Plus(loadOf(limits))
	}
	return found
}

// rejections is why the workers that were considered cannot take a run.
type rejections struct {
	withoutSandbox, withoutCapacity bool
	overShare                       share
	// offered adds up the --max-executables of the suitable workers.
	offered int
}

// leastLoaded takes the home worker, or else the one with room for the most further runs.
func (p *Plan) leastLoaded(spec *v1.ExecutableSpec, limits *v1.Limits, sandbox bool) choice {
	var (
		rejected rejections
		best     string
		mostRoom int
	)
	wanted := selector.OfWorkers(spec.GetWorkerSelector())
	for _, worker := range placement.WorkersFor(p.state, p.stamp.Ref.Tenant) {
		name, limit := worker.GetMetadata().GetName(), int(worker.GetSpec().GetMaxExecutables())
		if worker.GetStatus().GetUnreachable() || !wanted.Matches(worker.GetMetadata().GetLabels()) {
			continue
		}
		if sandbox && worker.GetSpec().GetSandbox() == nil {
			rejected.withoutSandbox = rejected.withoutSandbox || limit > 0
			continue
		}
		rejected.offered += limit
		room := limit - p.state.LiveExecutables(name) - p.placed[name]
		if room <= 0 || !p.admits(worker, limits, &rejected) {
			continue
		}
		if name == p.policy.HomeWorker {
			room = math.MaxInt
		}
		if room > mostRoom {
			best, mostRoom = name, room
		}
	}
	if best != "" {
		return choice{worker: best}
	}
	return p.explain(rejected, wanted, limits)
}

// admits reports whether the tenant's share of a worker and the worker's capacity have room for the limits.
// The share comes first, since it does not change each time that an actor wakes or sleeps.
func (p *Plan) admits(worker *v1.Worker, limits *v1.Limits, rejected *rejections) bool {
	if exceeded := p.shareInTheWay(worker, limits); exceeded != noShare && largeEnough(worker, limits) {
		rejected.overShare = cmp.Or(rejected.overShare, exceeded)
		return false
	}
	if !p.hasCapacity(worker, limits) {
		rejected.withoutCapacity = true
		return false
	}
	return true
}

func (p *Plan) explain(rejected rejections, wanted selector.Selector, limits *v1.Limits) choice {
	switch {
	case rejected.overShare != noShare:
		// A smaller run may pass a share of CPU or memory, but none passes the share of the count.
		return choice{refusal: rejected.overShare.refusal(), ownReason: rejected.overShare != countShare}
	case rejected.withoutCapacity:
		return choice{refusal: noCapacity(limits), ownReason: true}
	case rejected.offered > 0:
		const format = "the workers have as many executables as they take, %d; stop one, or raise --max-executables"
		return choice{refusal: fmt.Sprintf(format, rejected.offered)}
	case rejected.withoutSandbox:
		return choice{refusal: placement.NoSandbox}
	case !wanted.Empty():
		return choice{refusal: fmt.Sprintf("none that takes executables matches the selector %q", wanted)}
	}
	const none = "none takes executables; start the server with --slots above 0, or run a worker"
	return choice{refusal: placement.ExplainLimited(p.state, p.stamp.Ref.Tenant, none)}
}
