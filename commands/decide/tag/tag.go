// Package tag decides the commands of tags. A tag names a snapshot and keeps it, so that actors can be cloned from it.
package tag

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const scopePath = "spec.scope"

// Verbs returns the commands of tags.
func Verbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateTagRequest]{Validate: validateCreate, Decide: create}.Named(subjects.Create),
		decision.Rules[*v1.UpdateTagRequest]{Validate: validateUpdate, Decide: update}.Named(subjects.Update),
		decision.Rules[*v1.DeleteTagRequest]{Decide: remove}.Named(subjects.Delete),
	}
}

func validateCreate(request *v1.CreateTagRequest, violations *apierr.Faults) {
	switch name := request.GetSpec().GetSnapshot(); {
	case request.GetActor() == "":
		violations.Check("spec.snapshot", kinds.Snapshot.CheckName(name))
	case name != "":
		violations.Add("actor", "cannot be given together with spec.snapshot")
	default:
		violations.Check("actor", kinds.Actor.CheckName(request.GetActor()))
	}
	checkScope(request.GetSpec(), violations)
}

func validateUpdate(request *v1.UpdateTagRequest, violations *apierr.Faults) {
	rules.CheckMask(request.GetUpdateMask(), violations, scopePath)
	if rules.Masks(request.GetUpdateMask(), scopePath) {
		checkScope(request.GetSpec(), violations)
	}
}

func checkScope(spec *v1.TagSpec, violations *apierr.Faults) {
	if spec.GetScope() == v1.Visibility_SCOPE_UNSPECIFIED {
		violations.Add(scopePath, "is required: TENANT or PUBLISHED")
	}
}

// create succeeds, and logs nothing, if an identical tag exists already.
func create(state views.State, stamp decision.Stamp, request *v1.CreateTagRequest) (decision.Outcome, error) {
	ref, metadata := stamp.Ref, request.GetMetadata()
	if err := rules.RequireReady(ref.Tenant, state.Tenant(ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	spec, err := resolveSpec(state, ref.Tenant, request)
	if err != nil {
		return decision.Outcome{}, err
	}
	if _, err := snapshot.Usable(state, ref.Tenant, spec.GetSnapshot()); err != nil {
		return decision.Outcome{}, apierr.About("spec.snapshot", err)
	}
	if err := checkPublishable(state, ref.Tenant, spec); err != nil {
		return decision.Outcome{}, err
	}
	switch existing := state.Tag(ref.Tenant, ref.Name); {
	case existing == nil:
		return stamp.Record(&v1.TagCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
	case proto.Equal(existing.GetSpec(), spec) && rules.SameMetadata(existing.GetMetadata(), metadata):
		return decision.Outcome{}, nil
	default:
		return decision.Outcome{}, ref.AlreadyExists()
	}
}

// resolveSpec fills in the latest snapshot of the actor that a create names.
func resolveSpec(state views.State, tenant string, request *v1.CreateTagRequest) (*v1.TagSpec, error) {
	if request.GetActor() == "" {
		return request.GetSpec(), nil
	}
	ref, actor := kinds.Actor.Ref(tenant, request.GetActor()), state.Actor(tenant, request.GetActor())
	switch status := actor.GetStatus(); {
	case actor == nil:
		return nil, ref.NotFound()
	case status.GetLatestSnapshot() == "" || status.HasUnsavedWork():
		return nil, apierr.Precondition(
			"%s has no snapshot of its state as it is now; run it and suspend it first, or name a snapshot", ref)
	default:
		return &v1.TagSpec{Snapshot: status.GetLatestSnapshot(), Scope: request.GetSpec().GetScope()}, nil
	}
}

// checkPublishable refuses to publish memory that may hold secrets. It can rely on the snapshot's template: a template
// cannot change, and once it is deleted nothing can be cloned from the snapshot.
func checkPublishable(state views.State, tenant string, spec *v1.TagSpec) error {
	taken := state.Snapshot(tenant, spec.GetSnapshot()).GetSpec()
	if spec.GetScope() != v1.Visibility_PUBLISHED || taken.GetContent().GetScope() != v1.SnapshotSpec_FULL {
		return nil
	}
	template := state.Template((&v1.ActorSpec{Template: taken.GetTemplate()}).TemplateIn(tenant))
	if !taken.GetGivenSecrets() && !rules.GetsSecrets(template.GetSpec().GetExecutable(), state.Tenant(tenant)) {
		return nil
	}
	return apierr.Precondition("%s holds the memory of a program that was given secrets or connection settings, so it cannot be PUBLISHED",
		kinds.Snapshot.Ref(tenant, spec.GetSnapshot()))
}

func update(state views.State, stamp decision.Stamp, request *v1.UpdateTagRequest) (decision.Outcome, error) {
	tag := state.Tag(stamp.Ref.Tenant, stamp.Ref.Name)
	if tag == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	metadata, err := rules.RevisedByMask(stamp.Ref, tag.GetMetadata(), request.GetMetadata(), request.GetUpdateMask())
	spec := proto.CloneOf(tag.GetSpec())
	if rules.Masks(request.GetUpdateMask(), scopePath) {
		spec.Scope = request.GetSpec().GetScope()
	}
	err = cmp.Or(err, checkPublishable(state, stamp.Ref.Tenant, spec))
	if err != nil || proto.Equal(spec, tag.GetSpec()) && rules.SameMetadata(metadata, tag.GetMetadata()) {
		return decision.Outcome{}, err
	}
	return stamp.Record(&v1.TagUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}

func remove(state views.State, stamp decision.Stamp, _ *v1.DeleteTagRequest) (decision.Outcome, error) {
	tag := state.Tag(stamp.Ref.Tenant, stamp.Ref.Name)
	if tag == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	return snapshot.Release(state, stamp.Record(&v1.TagDeleted{}), stamp.Ref.Tenant, tag.GetSpec().GetSnapshot()), nil
}
