package actor

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateFork(request *v1.ForkActorRequest, faults *apierr.Faults) {
	faults.Check("from", kinds.Actor.CheckName(request.GetFrom()))
	checkSnapshotName(request.GetSnapshot(), faults)
}

func fork[S Reads](state S, stamp decision.Stamp, request *v1.ForkActorRequest) (decision.Outcome, error) {
	from := kinds.Actor.Ref(stamp.Ref.Tenant, request.GetFrom())
	parent := state.Actor(from.Tenant, from.Name)
	if parent == nil || parent.GetStatus().GetState() == v1.Actor_DELETING {
		return decision.Outcome{}, from.NotFound()
	}
	name, err := chooseSnapshot(state, parent, request.GetSnapshot())
	switch err = cmp.Or(err, rules.RequireReady(from.Tenant, state.Tenant(from.Tenant)), checkCloneable(state.TemplateOf(parent))); {
	case err != nil:
		return decision.Outcome{}, err
	case state.Actor(stamp.Ref.Tenant, stamp.Ref.Name) != nil:
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	case request.GetSnapshot() == "" && parent.GetStatus().GetUnsavedOn() != "":
		// Only this refusal names a field, by which a client knows that a suspend would help.
		return decision.Outcome{}, &v1.Error{
			Code: v1.Error_FAILED_PRECONDITION, Message: from.String() + " has state that is in no snapshot; suspend it first, or name a snapshot",
			Fields: []*v1.FieldFault{{Path: "snapshot", Message: "is required while the actor has unsaved state"}},
		}
	}
	if err := roomForActor(state, from.Tenant); err != nil {
		return decision.Outcome{}, err
	}
	return stamp.Record(&v1.ActorCreated{
		Labels: parent.GetMetadata().GetLabels(), Annotations: parent.GetMetadata().GetAnnotations(), Snapshot: name, SnapshotBytes: sizeOf(state, from.Tenant, name),
		Spec:   forkSpec(state, parent, name),
		Origin: &v1.ActorOrigin{Actor: from.Name, ActorUid: parent.GetMetadata().GetUid(), Snapshot: name},
	}), nil
}

// forkSpec is a parent's spec, with the template of the snapshot that the fork starts from if that is still there.
func forkSpec(state Reads, parent *v1.Actor, snapshot string) *v1.ActorSpec {
	spec := proto.CloneOf(parent.GetSpec())
	if spec.SourceTag = nil; snapshot == "" {
		return spec
	}
	if template, err := subjectOf(state, decision.Stamp{}, parent).templateOfSnapshot(snapshot); err == nil {
		spec.Template = template
	}
	return spec
}
