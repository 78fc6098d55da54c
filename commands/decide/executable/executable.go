// Package executable decides the commands of executables. Each executable is one run of a program, and its state only moves
// forward: callers ask to stop or delete it, and its worker reports how far it got. place.go chooses the worker, and
// share.go keeps one tenant from taking all of it.
package executable

import (
	"cmp"
	"fmt"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Policy is the server's settings for executables.
type Policy struct {
	// PendingTimeout is how long a run may wait for a worker or for another's port.
	PendingTimeout time.Duration
	// TTL is how long a run is kept after it has ended.
	TTL time.Duration
	// HomeWorker gets every run that fits it, since paths and ports mean most on the server's own machine.
	HomeWorker string
}

// Verbs returns the commands of executables.
func Verbs(policy Policy) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateExecutableRequest]{
			Validate: func(request *v1.CreateExecutableRequest, violations *apierr.Faults) {
				rules.CheckExecutable("spec", request.GetSpec(), violations)
			},
			Decide: func(state views.State, stamp decision.Stamp, request *v1.CreateExecutableRequest) (decision.Outcome, error) {
				return policy.Plan(state, stamp).create(request)
			},
			Goal: launched,
		}.Named(subjects.Create),
		decision.Rules[*v1.UpdateExecutableRequest]{
			Validate: validateUpdate,
			Decide:   existing(policy, update),
			Goal:     stoppedIfAsked,
		}.Named(subjects.Update),
		decision.Rules[*v1.StopExecutableRequest]{Decide: existing(policy, stop), Goal: stoppedIfAsked}.Named(subjects.Stop),
		decision.Rules[*v1.DeleteExecutableRequest]{Decide: existing(policy, remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.PlaceExecutableRequest]{Internal: true, Decide: existing(policy, place)}.Named(subjects.Place),
		decision.Rules[*v1.EvacuateExecutableRequest]{Internal: true, Decide: existing(policy, evacuate)}.Named(subjects.Evacuate),
		decision.Rules[*v1.ExpireExecutableRequest]{Internal: true, Decide: existing(policy, expire)}.Named(subjects.Expire),
		decision.Rules[*v1.ReportExecutableRequest]{Internal: true, Decide: existing(policy, report)}.Named(subjects.Report),
	}
}

// existing wraps a decision that needs its run to exist.
func existing[R any](
	policy Policy, step func(*Plan, *v1.Executable, R) error,
) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		run := state.Executable(stamp.Ref.Tenant, stamp.Ref.Name)
		if run == nil {
			return decision.Outcome{}, stamp.Ref.NotFound()
		}
		plan := policy.Plan(state, stamp)
		err := step(plan, run, request)
		return plan.Outcome, err
	}
}

func (p *Plan) create(request *v1.CreateExecutableRequest) (decision.Outcome, error) {
	ref := p.stamp.Ref
	if err := rules.RequireReady(ref.Tenant, p.state.Tenant(ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	if p.state.Executable(ref.Tenant, ref.Name) != nil {
		return decision.Outcome{}, ref.AlreadyExists()
	}
	err := cmp.Or(
		rules.ExecutableQuota.Check(p.state.Tenant(ref.Tenant), 1, p.state.OpenExecutables),
		p.checkTenant(p.limitsOf(request.GetSpec())),
	)
	if err != nil {
		return decision.Outcome{}, err
	}
	metadata := request.GetMetadata()
	p.Create(ref, &v1.ExecutableCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: request.GetSpec()})
	return p.Outcome, nil
}

func stop(p *Plan, run *v1.Executable, request *v1.StopExecutableRequest) error {
	p.stop(run, &v1.StopMethod{Interrupt: request.GetInterrupt(), Force: request.GetForce()}, p.collectTime(run))
	return nil
}

func remove(p *Plan, run *v1.Executable, request *v1.DeleteExecutableRequest) error {
	p.Delete(run, request.GetForce())
	return nil
}

// evacuate gives up a run whose worker is down. If the worker returns, it stops the program and removes its files.
func evacuate(p *Plan, run *v1.Executable, _ *v1.EvacuateExecutableRequest) error {
	status := run.GetStatus()
	if status.GetWorker() == "" || p.state.Worker(status.GetWorker()).GetStatus().GetState().Up() {
		return nil
	}
	ending := p.ending(fmt.Sprintf("its worker %q is down", status.GetWorker()), p.collectTime(run))
	if status.GetState() == v1.Executable_PENDING {
		ending.Interrupted = true
		p.record(p.stamp.Ref, &v1.ExecutableFailedToStart{Ending: ending})
	} else if !status.GetState().Ended() {
		p.record(p.stamp.Ref, &v1.ExecutableLost{Ending: ending})
	}
	if status.GetDeleting() {
		p.record(p.stamp.Ref, &v1.ExecutableDeleted{})
	}
	return nil
}

// expire acts on a run's timer: it fails a run that has been PENDING for too long, and deletes an ended one after its TTL.
func expire(p *Plan, run *v1.Executable, _ *v1.ExpireExecutableRequest) error {
	status := run.GetStatus()
	switch deadline, collect := status.GetPendingDeadline(), status.GetCollectTime(); {
	case deadline != nil && !p.stamp.Time.Before(deadline.AsTime()):
		waited := deadline.AsTime().Sub(run.GetMetadata().GetCreateTime().AsTime())
		message := "gave up after " + waited.String() + " " + status.GetMessage()
		if status.GetMessage() == "" {
			message += "waiting for its worker"
		}
		p.record(p.stamp.Ref, &v1.ExecutableFailedToStart{Ending: p.ending(message, p.collectTime(run))})
	case collect != nil && !p.stamp.Time.Before(collect.AsTime()):
		p.Delete(run, false)
	}
	return nil
}

// launched is the goal of a create. A run that failed reaches it too: its state and message tell the caller.
func launched(object kinds.Object, _ bool) decision.Progress {
	run, _ := object.(*v1.Executable)
	state := run.GetStatus().GetState()
	return decision.Progress{Done: state == v1.Executable_RUNNING || state.Ended()}
}

func stoppedIfAsked(object kinds.Object, _ bool) decision.Progress {
	run, _ := object.(*v1.Executable)
	return decision.Progress{Done: !run.GetSpec().GetStop() || run.GetStatus().GetState().Ended()}
}
