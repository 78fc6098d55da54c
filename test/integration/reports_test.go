package integration_test

import (
	"cmp"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (b *fixture) actor(name string) (actor *v1.Actor) {
	b.read(func(s views.State) { actor = s.Actor("acme", name) })
	return actor
}

func (b *fixture) register(name string, slots uint32) error {
	return b.send("", kinds.Worker, subjects.Register, &v1.RegisterWorkerRequest{
		Metadata: &v1.Metadata{Name: name, Labels: map[string]string{"name": name}},
		Spec:     &v1.WorkerSpec{Slots: slots, MaxExecutables: 3 * slots},
	})
}

func (b *fixture) reportWorker(name string, state v1.Worker_State) error {
	return b.send("", kinds.Worker, subjects.Report, &v1.ReportWorkerRequest{Name: name, State: state})
}

// reportOperation reports on the next attempt of a tenant's newest operation.
func (b *fixture) reportOperation(tenant string, report *v1.ReportOperationRequest) error {
	report.Name = "none"
	b.read(func(s views.State) {
		if operation := s.Operation(s.Tenant(tenant).GetStatus().GetOperation()); operation != nil {
			report.Name, report.Attempt = operation.GetMetadata().GetName(), operation.GetStatus().GetAttempts()+1
		}
	})
	return b.send("", kinds.Operation, subjects.Report, report)
}

// onOperation sends a verb for the newest operation of a template or, without one, of a tenant.
func (b *fixture) onOperation(verb, tenant, template string) string {
	var name string
	b.read(func(s views.State) {
		name = cmp.Or(s.Template(tenant, template).GetStatus().GetOperation(), s.Tenant(tenant).GetStatus().GetOperation(), "none")
	})
	return codeOf(b.request("_.operation."+verb, "", `{"name":"`+name+`"}`)())
}

// report sends a worker's report on an actor, for an attempt that many before the current one.
// No failure in it is INTERNAL, which a waiting command would pass on and the random tests take for a bug.
func (b *fixture) report(name, outcome string, behind uint64) error {
	current := b.actor(name)
	request := &v1.ReportActorRequest{Name: name, Uid: current.GetMetadata().GetUid(), Attempt: current.GetStatus().GetAttempt() - behind}
	content := &v1.SnapshotContent{Digest: "d", SizeBytes: 60}
	switch outcome {
	case "started":
		request.Outcome = &v1.ReportActorRequest_Started{Started: &v1.ActorStarted{}}
	case "lossy":
		request.Outcome = &v1.ReportActorRequest_Started{Started: &v1.ActorStarted{DataLoss: "its memory is lost"}}
	case "crashed":
		crashed := &v1.ActorCrashed{Code: v1.Error_FAILED_PRECONDITION, Cause: v1.ActorCrashed_EXITED, Message: "it broke"}
		request.Outcome = &v1.ReportActorRequest_Crashed{Crashed: crashed}
	case "uploaded":
		result := &v1.ReportActorRequest_Snapshotted{Snapshot: current.GetStatus().GetSalvageUpload().GetSnapshot(), Content: content}
		request.Attempt, request.Outcome = v1.SalvageAttempt, &v1.ReportActorRequest_Snapshotted_{Snapshotted: result}
	case "recovered":
		request.Outcome = &v1.ReportActorRequest_Stopped_{Stopped: &v1.ReportActorRequest_Stopped{Recovered: true, DataLoss: "it crashed"}}
	case "stopped", "killed":
		request.Outcome = &v1.ReportActorRequest_Stopped_{Stopped: &v1.ReportActorRequest_Stopped{Content: content, Killed: outcome == "killed"}}
	case "released":
		request.Outcome = &v1.ReportActorRequest_Released_{Released: &v1.ReportActorRequest_Released{}}
	case "idle", "dozing":
		request.Outcome = &v1.ReportActorRequest_Idle_{Idle: &v1.ReportActorRequest_Idle{Cause: v1.Sleep_IDLE, Pause: outcome == "dozing"}}
	case "paused":
		request.Outcome = &v1.ReportActorRequest_Paused{Paused: &v1.ActorPaused{}}
	case "snapshotted", "checkpointed", "unsnapshotted":
		result := &v1.ReportActorRequest_Snapshotted{Snapshot: current.GetStatus().GetPendingSnapshot(), Content: content}
		if outcome == "checkpointed" {
			result.Content.Scope = v1.SnapshotSpec_FULL
		}
		request.Outcome = &v1.ReportActorRequest_Snapshotted_{Snapshotted: result}
		if outcome == "unsnapshotted" {
			result.Content, result.Failure = nil, &v1.Error{Code: v1.Error_RESOURCE_EXHAUSTED, Message: "the disk is full"}
		}
	case "unsaved":
		crashed := &v1.ActorCrashed{Code: v1.Error_RESOURCE_EXHAUSTED, Cause: v1.ActorCrashed_SAVE_FAILED}
		request.Outcome = &v1.ReportActorRequest_Crashed{Crashed: crashed}
	case "salvaged":
		request.Outcome = &v1.ReportActorRequest_Salvaged{Salvaged: &v1.Salvage{Worker: append(current.GetStatus().GetStrandedOn(), "")[0], Path: "p"}}
	}
	return b.send("acme", kinds.Actor, subjects.Report, request)
}
