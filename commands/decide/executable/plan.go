package executable

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/syntax/selector"
)

// Plan gathers what one decision does to runs. It does not see its own events, so
// it takes one step for each run.
type Plan struct {
	decision.Outcome
	policy Policy
	state  views.State
	stamp  decision.Stamp
	// placed counts the runs that this plan has given to each worker.
	placed map[string]int
	// reserved adds up their limits.
	reserved map[string]v1.Amounts
}

// Plan returns an empty plan.
func (p Policy) Plan(state views.State, stamp decision.Stamp) *Plan {
	return &Plan{policy: p, state: state, stamp: stamp, placed: map[string]int{}, reserved: map[string]v1.Amounts{}}
}

const neverLaunched = "stopped before it was launched"

// Create makes a run, and completes the event with its worker and deadline.
func (p *Plan) Create(ref kinds.Ref, created *v1.ExecutableCreated) {
	created.PendingDeadline = timestamppb.New(p.stamp.Time.Add(p.policy.PendingTimeout))
	p.record(ref, created)
	if created.GetSpec().GetStop() {
		p.record(ref, &v1.ExecutableTerminated{Ending: p.ending(neverLaunched, p.afterTTL())})
		return
	}
	limits := p.limitsOf(created.GetSpec())
	if err := p.atQuota(limits); err != nil {
		p.record(ref, &v1.ExecutableWaiting{Message: "waiting for room: " + apierr.From(err).GetMessage()})
		return
	}
	var refusal string
	if created.Worker, refusal = p.findWorker(created.GetSpec(), limits); refusal != "" {
		p.record(ref, &v1.ExecutableWaiting{Message: "waiting for a worker: " + refusal})
		return
	}
	created.Limits = limits
	p.startIfFree(ref, created.GetSpec())
}

// atQuota holds back replicas and chores, which have no caller to refuse.
func (p *Plan) atQuota(limits *v1.Limits) error {
	err := rules.ExecutableQuota.Check(p.state.Tenant(p.stamp.Ref.Tenant), 1, func(tenant string) int {
		used := p.state.PlacedExecutables(tenant)
		for _, count := range p.placed {
			used += count
		}
		return used
	})
	return cmp.Or(err, p.checkTenant(limits))
}

// Retire takes a replica out of its set's count, and stops it.
func (p *Plan) Retire(run *v1.Executable) {
	retired := &v1.ExecutableRetired{}
	if run.GetStatus().GetState().Ended() {
		retired.CollectTime = p.afterTTL()
	}
	p.record(kinds.RefOf(run), retired)
	p.stop(run, &v1.StopMethod{}, p.afterTTL())
}

// Delete stops a run, which goes once its worker has removed its files.
func (p *Plan) Delete(run *v1.Executable, force bool) {
	ref := kinds.RefOf(run)
	if !run.GetStatus().GetDeleting() {
		p.record(ref, &v1.ExecutableDeleteRequested{})
	}
	p.stop(run, &v1.StopMethod{Force: force}, nil)
	if p.state.Worker(run.GetStatus().GetWorker()) == nil {
		p.record(ref, &v1.ExecutableDeleted{})
	}
}

// stop takes collect, the time at which to delete the run if this ends it.
func (p *Plan) stop(run *v1.Executable, method *v1.StopMethod, collect *timestamppb.Timestamp) {
	ref, status := kinds.RefOf(run), run.GetStatus()
	harder := method.GetForce() && !status.GetStopMethod().GetForce()
	if status.GetState().Ended() || run.GetSpec().GetStop() && !harder {
		return
	}
	p.record(ref, &v1.ExecutableStopRequested{Method: method})
	switch status.GetState() {
	case v1.Executable_PENDING:
		p.record(ref, &v1.ExecutableTerminated{Ending: p.ending(neverLaunched, collect)})
	case v1.Executable_RUNNING:
		p.record(ref, &v1.ExecutableStopping{})
	default: // a launch settles first
	}
}

// startIfFree saves a commit for a run that cannot have to wait for another's port.
// Only the worker can tell whether an env file asks for one.
func (p *Plan) startIfFree(ref kinds.Ref, spec *v1.ExecutableSpec) {
	isTemplate := func(text string) bool { return strings.Contains(text, "{{") }
	if len(spec.GetEnvFiles()) == 0 && !slices.ContainsFunc(spec.GetArgs(), isTemplate) &&
		!slices.ContainsFunc(spec.GetEnv(), func(variable *v1.EnvVar) bool { return isTemplate(variable.GetValue()) }) {
		p.record(ref, &v1.ExecutableStarting{})
	}
}

// findWorker leaves it to a fallback only if no worker that would do runs sandboxes.
func (p *Plan) findWorker(spec *v1.ExecutableSpec, limits *v1.Limits) (worker, refusal string) {
	worker, refusal = p.roomiest(spec, limits, spec.GetExecutionType() == v1.ExecutableSpec_SANDBOX)
	if refusal == placement.NoSandbox && !spec.NeedsSandbox() {
		return p.roomiest(spec, limits, false)
	}
	return worker, refusal
}

// roomiest takes the home worker or else the one with the most room, or says why there is none.
func (p *Plan) roomiest(spec *v1.ExecutableSpec, limits *v1.Limits, sandbox bool) (worker, refusal string) {
	var withoutSandbox, withoutCapacity bool
	wanted, offered, mostRoom := selector.OfWorkers(spec.GetWorkerSelector()), 0, 0
	for _, candidate := range placement.WorkersFor(p.state, p.stamp.Ref.Tenant) {
		name, limit := candidate.GetMetadata().GetName(), int(candidate.GetSpec().GetMaxExecutables())
		if candidate.GetStatus().GetUnreachable() || !wanted.Matches(candidate.GetMetadata().GetLabels()) {
			continue
		}
		if sandbox && candidate.GetSpec().GetSandbox() == nil {
			withoutSandbox = withoutSandbox || limit > 0
			continue
		}
		offered += limit
		room := limit - p.state.LiveExecutables(name) - p.placed[name]
		if room > 0 && !p.hasCapacity(candidate, limits) {
			withoutCapacity = true
			continue
		}
		if room > 0 && name == p.policy.HomeWorker {
			room = math.MaxInt
		}
		if room > mostRoom {
			worker, mostRoom = name, room
		}
	}
	switch {
	case worker != "":
		p.placed[worker]++
		p.reserved[worker] = p.reserved[worker].Plus(quantity.OfLimits(limits))
		return worker, ""
	case withoutCapacity:
		return "", noCapacity(limits)
	case offered > 0:
		return "", fmt.Sprintf("the workers have as many executables as they take, %d; stop one, or raise --max-executables", offered)
	case withoutSandbox:
		return "", placement.NoSandbox
	case !wanted.Empty():
		return "", fmt.Sprintf("none that takes executables matches the selector %q", wanted)
	default:
		return "", placement.ExplainLimited(p.state, p.stamp.Ref.Tenant, "none takes executables; start the server with --slots above 0, or run a worker")
	}
}

func (p *Plan) record(ref kinds.Ref, events ...proto.Message) { p.Outcome = p.And(ref, events...) }

func (p *Plan) ending(message string, collect *timestamppb.Timestamp) *v1.Ending {
	return &v1.Ending{Message: message, Time: timestamppb.New(p.stamp.Time), CollectTime: collect}
}

// collectTime is for a run that ends now. An active replica has none, since its
// set would take its deletion as a reason to run it again.
func (p *Plan) collectTime(run *v1.Executable) *timestamppb.Timestamp {
	if run.GetStatus().GetReplica().Active() || run.GetStatus().GetDeleting() {
		return nil
	}
	return p.afterTTL()
}

func (p *Plan) afterTTL() *timestamppb.Timestamp {
	return timestamppb.New(p.stamp.Time.Add(p.policy.TTL))
}
