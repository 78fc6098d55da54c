package executable

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Plan collects the events of one decision on runs. Replica sets and pools use it too. The state does not show those events
// yet, so a plan must change each run at most once.
type Plan struct {
	decision.Outcome
	policy Policy
	state  views.State
	stamp  decision.Stamp
	// placed counts the runs that this plan has given to each worker.
	placed map[string]int
	// reserved adds up those of them that have limits.
	reserved map[string]views.RunLoad
}

// Plan returns an empty plan.
func (p Policy) Plan(state views.State, stamp decision.Stamp) *Plan {
	return &Plan{policy: p, state: state, stamp: stamp, placed: map[string]int{}, reserved: map[string]views.RunLoad{}}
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
	found := p.findWorker(created.GetSpec(), limits)
	if found.worker == "" {
		p.record(ref, found.waiting())
		return
	}
	created.Worker = found.worker
	created.Limits = limits
	p.startIfFree(ref, created.GetSpec())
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

// stop asks a run to stop. If that ends it at once, collect is the time at which it will be deleted.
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
	default: // a STARTING run is stopped once its worker has reported the launch
	}
}

// startIfFree moves a placed run straight to STARTING, which saves a commit, unless it may have to wait for another run's
// port. A template in its arguments or variables may ask for one, and only the worker can tell whether an env file does.
func (p *Plan) startIfFree(ref kinds.Ref, spec *v1.ExecutableSpec) {
	isTemplate := func(text string) bool { return strings.Contains(text, "{{") }
	if len(spec.GetEnvFiles()) == 0 && !slices.ContainsFunc(spec.GetArgs(), isTemplate) &&
		!slices.ContainsFunc(spec.GetEnv(), func(variable *v1.EnvVar) bool { return isTemplate(variable.GetValue()) }) {
		p.record(ref, &v1.ExecutableStarting{})
	}
}

func (p *Plan) record(ref kinds.Ref, events ...proto.Message) { p.Outcome = p.And(ref, events...) }

func (p *Plan) ending(message string, collect *timestamppb.Timestamp) *v1.Ending {
	return &v1.Ending{Message: message, Time: timestamppb.New(p.stamp.Time), CollectTime: collect}
}

// collectTime is when to delete a run that ends now. An active replica has no such time, since its set would take the
// deletion as a reason to run it again.
func (p *Plan) collectTime(run *v1.Executable) *timestamppb.Timestamp {
	if run.GetStatus().GetReplica().Active() || run.GetStatus().GetDeleting() {
		return nil
	}
	return p.afterTTL()
}

func (p *Plan) afterTTL() *timestamppb.Timestamp {
	return timestamppb.New(p.stamp.Time.Add(p.policy.TTL))
}
