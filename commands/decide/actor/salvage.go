package actor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// salvage turns data that a worker has set aside into a pinned snapshot. The actor itself goes on as it is.
func salvage(d decider, request *v1.SalvageActorRequest) (decision.Outcome, error) {
	if err := d.requireOrdinary("salvaged"); err != nil {
		return decision.Outcome{}, err
	}
	found, upload := d.findSalvage(request.GetPath()), d.status.GetSalvageUpload()
	switch {
	case found == nil && request.GetPath() != "":
		return decision.Outcome{}, apierr.New(v1.Error_NOT_FOUND, "%s has no salvaged data at %s", d.Ref, apierr.Quote(request.GetPath()))
	case found == nil && len(d.status.GetStrandedOn()) > 0:
		return decision.Outcome{}, apierr.Precondition("%s has no salvaged data yet; worker %q sets it aside when it is back",
			d.Ref, d.status.GetStrandedOn()[0])
	case found == nil:
		return decision.Outcome{}, apierr.Precondition("%s has no salvaged data", d.Ref)
	case d.status.SalvageWorker() != "" && upload.GetPath() == found.GetPath():
		return decision.Outcome{}, nil
	case d.status.SalvageWorker() != "":
		return decision.Outcome{}, apierr.Precondition("other salvaged data of %s is being saved; try again when that is done", d.Ref)
	case found.GetSnapshot() != "":
		return decision.Outcome{}, apierr.New(v1.Error_ALREADY_EXISTS, "that data of %s is saved already, in snapshot %q",
			d.Ref, found.GetSnapshot())
	case d.ifUp(found.GetWorker()) == "":
		return decision.Outcome{}, apierr.Precondition("the salvaged data of %s is on worker %q, which is down", d.Ref, found.GetWorker())
	}
	if err := cmp.Or(d.roomForPin(), rules.RoomForSnapshots(d.state, d.state.Tenant(d.Ref.Tenant), 1)); err != nil {
		return decision.Outcome{}, err
	}
	upload = &v1.SalvageUpload{Worker: found.GetWorker(), Path: found.GetPath(), Snapshot: names.Generate(d.Ref.Name, d.Seed.String())}
	return d.Record(&v1.ActorSalvageUploadStarted{Upload: upload}), nil
}

// findSalvage returns the salvaged data at a path, or the newest for an empty path. It returns nil if there is none.
func (d decider) findSalvage(path string) *v1.Salvage {
	for _, found := range slices.Backward(d.status.GetSalvage()) {
		if path == "" || found.GetPath() == path {
			return found
		}
	}
	return nil
}

// endsSalvage reports whether a report is on the upload that is under way.
func (d decider) endsSalvage(request *v1.ReportActorRequest) bool {
	return request.GetAttempt() == v1.SalvageAttempt && d.status.SalvageWorker() != "" &&
		request.GetSnapshotted().GetSnapshot() == d.status.GetSalvageUpload().GetSnapshot()
}

func (d decider) finishSalvage(result *v1.ReportActorRequest_Snapshotted) decision.Outcome {
	name, content := result.GetSnapshot(), result.GetContent()
	if content == nil {
		failure := cmp.Or(result.GetFailure(), &v1.Error{Code: v1.Error_INTERNAL, Message: "the worker gave no cause"})
		return d.Record(&v1.ActorSalvageUploadFailed{Failure: failure})
	}
	spec := d.snapshotSpec(content)
	if found := d.findSalvage(d.status.GetSalvageUpload().GetPath()); found.GetTemplate() != "" {
		spec.Template, spec.TemplateUid = found.GetTemplate(), found.GetTemplateUid()
	}
	outcome := snapshot.Create(decision.Outcome{}, d.state.Tenant(d.Ref.Tenant), name, spec).Then(d.pinRequested(name))
	return outcome.And(d.Ref, &v1.ActorSalvageUploaded{Snapshot: name, SnapshotBytes: content.GetSizeBytes()})
}

// abandonSalvage ends an upload whose worker is down, if there is one.
func (d decider) abandonSalvage() decision.Outcome {
	worker := d.status.SalvageWorker()
	if worker == "" || d.ifUp(worker) != "" {
		return decision.Outcome{}
	}
	return d.Record(&v1.ActorSalvageUploadFailed{
		Failure: &v1.Error{Code: v1.Error_ABORTED, Message: fmt.Sprintf("worker %q went down", worker)},
	})
}

// salvaged is the goal of a salvage.
func salvaged(object kinds.Object, _ bool) decision.Progress {
	actor, _ := object.(*v1.Actor)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	if status.GetState() == v1.Actor_DELETING {
		return finished(apierr.New(v1.Error_ABORTED, "a later command deleted %s", ref))
	}
	if failure := status.GetSalvageUpload().GetFailure(); failure != nil {
		return finished(apierr.New(failure.GetCode(), "the salvaged data of %s was not saved: %s", ref, failure.GetMessage()))
	}
	return decision.Progress{Done: status.GetSalvageUpload() == nil}
}

// isNewSalvage reports whether a worker's report of salvaged data tells anything that the actor's status lacks.
func (d decider) isNewSalvage(salvage *v1.Salvage) bool {
	known := slices.ContainsFunc(d.status.GetSalvage(), func(kept *v1.Salvage) bool { return kept.GetPath() == salvage.GetPath() })
	return slices.Contains(d.status.GetStrandedOn(), salvage.GetWorker()) || salvage.GetPath() != "" && !known
}
