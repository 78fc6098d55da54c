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

// salvage has a worker save data that it has set aside. The actor itself goes on as it is.
func salvage(s subject, request *v1.SalvageActorRequest) (decision.Outcome, error) {
	if err := s.requireOrdinary("salvaged"); err != nil {
		return decision.Outcome{}, err
	}
	found, upload := s.findSalvage(request.GetPath()), s.status.GetSalvageUpload()
	switch {
	case found == nil && request.GetPath() != "":
		return decision.Outcome{}, apierr.New(v1.Error_NOT_FOUND, "%s has no salvaged data at %s", s.Ref, apierr.Quote(request.GetPath()))
	case found == nil && len(s.status.GetStrandedOn()) > 0:
		return decision.Outcome{}, apierr.Precondition("%s has no salvaged data yet; worker %q sets it aside when it is back", s.Ref, s.status.GetStrandedOn()[0])
	case found == nil:
		return decision.Outcome{}, apierr.Precondition("%s has no salvaged data", s.Ref)
	case s.status.SalvageWorker() != "" && upload.GetPath() == found.GetPath():
		return decision.Outcome{}, nil
	case s.status.SalvageWorker() != "":
		return decision.Outcome{}, apierr.Precondition("other salvaged data of %s is being saved; try again when that is done", s.Ref)
	case found.GetSnapshot() != "":
		return decision.Outcome{}, apierr.New(v1.Error_ALREADY_EXISTS, "that data of %s is saved already, in snapshot %q", s.Ref, found.GetSnapshot())
	case s.ifUp(found.GetWorker()) == "":
		return decision.Outcome{}, apierr.Precondition("the salvaged data of %s is on worker %q, which is down", s.Ref, found.GetWorker())
	}
	if err := cmp.Or(s.roomForPin(), rules.RoomForSnapshots(s.state, s.state.Tenant(s.Ref.Tenant), 1)); err != nil {
		return decision.Outcome{}, err
	}
	upload = &v1.SalvageUpload{Worker: found.GetWorker(), Path: found.GetPath(), Snapshot: names.Generate(s.Ref.Name, s.Seed.String())}
	return s.Record(&v1.ActorSalvageUploadStarted{Upload: upload}), nil
}

// findSalvage takes an empty path for the newest. It returns nil if there is none.
func (s subject) findSalvage(path string) *v1.Salvage {
	for _, found := range slices.Backward(s.status.GetSalvage()) {
		if path == "" || found.GetPath() == path {
			return found
		}
	}
	return nil
}

// endsSalvage reports whether a report is on the upload that is under way.
func (s subject) endsSalvage(request *v1.ReportActorRequest) bool {
	return request.GetAttempt() == v1.SalvageAttempt && s.status.SalvageWorker() != "" &&
		request.GetSnapshotted().GetSnapshot() == s.status.GetSalvageUpload().GetSnapshot()
}

func (s subject) finishSalvage(result *v1.ReportActorRequest_Snapshotted) decision.Outcome {
	name, content := result.GetSnapshot(), result.GetContent()
	if content == nil {
		failure := cmp.Or(result.GetFailure(), &v1.Error{Code: v1.Error_INTERNAL, Message: "the worker gave no cause"})
		return s.Record(&v1.ActorSalvageUploadFailed{Failure: failure})
	}
	spec := s.snapshotSpec(content)
	if found := s.findSalvage(s.status.GetSalvageUpload().GetPath()); found.GetTemplate() != "" {
		spec.Template, spec.TemplateUid = found.GetTemplate(), found.GetTemplateUid()
	}
	outcome := snapshot.Create(decision.Outcome{}, s.state.Tenant(s.Ref.Tenant), name, spec).Then(s.pinRequested(name))
	return outcome.And(s.Ref, &v1.ActorSalvageUploaded{Snapshot: name, SnapshotBytes: content.GetSizeBytes()})
}

// abandonSalvage ends an upload whose worker is down, if there is one.
func (s subject) abandonSalvage() decision.Outcome {
	worker := s.status.SalvageWorker()
	if worker == "" || s.ifUp(worker) != "" {
		return decision.Outcome{}
	}
	return s.Record(&v1.ActorSalvageUploadFailed{Failure: &v1.Error{Code: v1.Error_ABORTED, Message: fmt.Sprintf("worker %q went down", worker)}})
}

// salvaged is the goal of a salvage.
func salvaged(object kinds.Object, _ bool) decision.Progress {
	actor, _ := object.(*v1.Actor)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	if status.GetState() == v1.Actor_DELETING {
		return settled(apierr.New(v1.Error_ABORTED, "a later command deleted %s", ref))
	}
	if failure := status.GetSalvageUpload().GetFailure(); failure != nil {
		return settled(apierr.New(failure.GetCode(), "the salvaged data of %s was not saved: %s", ref, failure.GetMessage()))
	}
	return decision.Progress{Settled: status.GetSalvageUpload() == nil}
}
