// Package worker decides the commands of workers: their registration, draining, loss and deletion.
package worker

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Verbs returns the commands of workers.
func Verbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.DrainWorkerRequest]{Decide: existing(drain), Goal: drained}.Named(subjects.Drain),
		decision.Rules[*v1.ResumeWorkerRequest]{Decide: existing(resume)}.Named(subjects.Resume),
		decision.Rules[*v1.DeleteWorkerRequest]{Decide: existing(remove)}.Named(subjects.Delete),
		decision.Rules[*v1.RegisterWorkerRequest]{Internal: true, Decide: register}.Named(subjects.Register),
		decision.Rules[*v1.ReportWorkerRequest]{Internal: true, Decide: existing(report)}.Named(subjects.Report),
	}
}

// decider is what one decision on a worker works with. Its stamp names the worker.
type decider struct {
	decision.Stamp
	state  views.State
	status *v1.WorkerStatus
}

func existing[R any](decide func(decider, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		if worker := state.Worker(stamp.Ref.Name); worker != nil {
			return decide(decider{stamp, state, worker.GetStatus()}, request)
		}
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
}

// register logs nothing for a worker that comes back unchanged, so a restart changes no query's answer.
func register(state views.State, stamp decision.Stamp, request *v1.RegisterWorkerRequest) (decision.Outcome, error) {
	known, labels := state.Worker(stamp.Ref.Name), request.GetMetadata().GetLabels()
	if err := CheckTenants(state, stamp.Ref.Name, request.GetSpec()); err != nil {
		return decision.Outcome{}, err
	}
	if known.GetStatus().GetState().Up() {
		// The worker that had the name may still be running actors, until its lease has surely ended.
		if known.GetSpec().GetDiskId() != request.GetSpec().GetDiskId() {
			return decision.Outcome{}, apierr.New(v1.Error_ALREADY_EXISTS,
				"%s has another data directory; choose another name, or wait until that one is OFFLINE or LOST", stamp.Ref)
		}
		if proto.Equal(known.GetSpec(), request.GetSpec()) && maps.Equal(known.GetMetadata().GetLabels(), labels) &&
			known.GetStatus().GetLeaving() == request.GetLeaving() && !known.GetStatus().GetUnreachable() {
			return decision.Outcome{}, nil
		}
	}
	return stamp.Record(&v1.WorkerRegistered{Labels: labels, Spec: request.GetSpec(), Leaving: request.GetLeaving()}), nil
}

func drain(d decider, _ *v1.DrainWorkerRequest) (decision.Outcome, error) {
	if d.status.GetCordoned() {
		return decision.Outcome{}, nil
	}
	return d.Record(&v1.WorkerDrainRequested{}), nil
}

func drained(object kinds.Object, _ bool) decision.Progress {
	worker, _ := object.(*v1.Worker)
	if !worker.GetStatus().GetCordoned() {
		return decision.Progress{Done: true, Err: apierr.New(v1.Error_ABORTED, "a later command resumed %s", kinds.RefOf(worker))}
	}
	return decision.Progress{Done: worker.GetStatus().GetState() != v1.Worker_DRAINING}
}

func resume(d decider, _ *v1.ResumeWorkerRequest) (decision.Outcome, error) {
	if !d.status.GetCordoned() {
		return decision.Outcome{}, nil
	}
	return d.Record(&v1.WorkerResumed{}), nil
}

func remove(d decider, _ *v1.DeleteWorkerRequest) (decision.Outcome, error) {
	if d.status.GetState().Up() {
		return decision.Outcome{}, apierr.Precondition("%s is %s; stop it first", d.Ref, d.status.GetState())
	}
	if d.hasActorsAtWork() || len(d.state.ExecutablesOn(d.Ref.Name)) > 0 {
		return decision.Outcome{}, apierr.Precondition("what ran on %s is still being taken off it; try again soon", d.Ref)
	}
	return d.Record(&v1.WorkerDeleted{}), nil
}

func (d decider) hasActorsAtWork() bool {
	return slices.ContainsFunc(d.state.ActorsOn(d.Ref.Name), func(actor *v1.Actor) bool {
		return actor.GetStatus().GetWorker() == d.Ref.Name
	})
}

func report(d decider, request *v1.ReportWorkerRequest) (decision.Outcome, error) {
	switch current := d.status.GetState(); {
	case request.GetState() == v1.Worker_DRAINED && current == v1.Worker_DRAINING && !d.hasActorsAtWork():
		return d.Record(&v1.WorkerDrained{}), nil
	case request.GetState() == v1.Worker_STATE_UNSPECIFIED && current.Up() && request.GetUnreachable() != d.status.GetUnreachable():
		return d.Record(&v1.WorkerConnectionChanged{Unreachable: request.GetUnreachable()}), nil
	case request.GetState() == v1.Worker_OFFLINE && current.Up():
		return d.Record(&v1.WorkerLeft{}), nil
	case request.GetState() == v1.Worker_LOST && current.Up():
		return d.Record(&v1.WorkerLost{Message: request.GetMessage(), LastHeartbeatTime: request.GetLastHeartbeatTime()}), nil
	default:
		return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "the report is stale: %s is %s", d.Ref, current)
	}
}

// CheckTenants refuses a spec that leaves out a tenant whose work the worker of that name still has.
// The refusal does not name the tenant, since it goes to the worker.
func CheckTenants(state views.State, name string, spec *v1.WorkerSpec) error {
	served := spec.GetTenantUids()
	if len(served) == 0 {
		return nil
	}
	foreign := func(metadata *v1.Metadata) bool {
		return !slices.Contains(served, state.Tenant(metadata.GetTenant()).GetMetadata().GetUid())
	}
	if slices.ContainsFunc(state.ActorsOn(name), func(actor *v1.Actor) bool { return foreign(actor.GetMetadata()) }) ||
		slices.ContainsFunc(state.ExecutablesKeptBy(name), func(run *v1.Executable) bool { return foreign(run.GetMetadata()) }) {
		return apierr.Precondition(
			"%s has work of tenants that this token does not cover; choose another name or, "+
				"with the earlier token, drain it and delete its executables",
			kinds.Worker.Ref("", name))
	}
	return nil
}
