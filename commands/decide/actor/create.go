package actor

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

func validateCreate(request *v1.CreateActorRequest, violations *apierr.Faults) {
	spec := request.GetSpec()
	CheckTemplateName(templatePath, spec.GetTemplate(), violations)
	rules.CheckActorEnv(envPath, spec.GetEnv(), violations)
	checkSelector(spec.GetWorkerSelector(), violations)
	checkTTL(request.GetTtl(), violations)
	if tag := spec.GetSourceTag(); tag != nil {
		violations.Check("spec.sourceTag.name", kinds.Tag.CheckName(tag.GetName()))
		if tag.GetTenant() != "" {
			violations.Check("spec.sourceTag.tenant", names.Check(tag.GetTenant()))
		}
	}
}

func checkSelector(selector *v1.WorkerSelector, violations *apierr.Faults) {
	if len(selector.GetMatchExpressions()) > 0 {
		violations.Add("spec.workerSelector.matchExpressions", "belongs in the template; an actor's selector has only matchLabels")
	}
	rules.CheckWorkerSelector("spec.workerSelector", selector, violations)
}

// create checks the template, the tag, the tenant, the storage classes and the name, in that order.
func create(state views.State, stamp decision.Stamp, request *v1.CreateActorRequest) (decision.Outcome, error) {
	ref, spec := stamp.Ref, request.GetSpec()
	notReady := rules.RequireReady(ref.Tenant, state.Tenant(ref.Tenant))
	template, err := findTemplate(state, ref.Tenant, spec)
	if err != nil {
		return decision.Outcome{}, cmp.Or(notReady, apierr.About("spec.template", err)) // a tenant that is not ready is the likelier cause
	}
	source, err := findSource(state, stamp, spec.GetSourceTag(), template)
	err = cmp.Or(apierr.About("spec.sourceTag", err), notReady, checkClasses(state, template))
	if err != nil {
		return decision.Outcome{}, err
	}
	if state.Actor(ref.Tenant, ref.Name) != nil {
		return decision.Outcome{}, ref.AlreadyExists()
	}
	if refusal := placement.FailedTemplate(template); refusal != "" && source == nil {
		return decision.Outcome{}, apierr.About("spec.template", apierr.Precondition("%s", refusal))
	}
	if err := cmp.Or(roomForActor(state, ref.Tenant), CheckMaxima(state, ref.Tenant, template.GetSpec())); err != nil {
		return decision.Outcome{}, err
	}
	metadata := request.GetMetadata()
	created := &v1.ActorCreated{
		Labels:      metadata.GetLabels(),
		Annotations: metadata.GetAnnotations(),
		Spec:        spec,
		Snapshot:    source.GetMetadata().GetName(),
	}
	for _, volume := range template.GetSpec().GetVolumes() {
		created.Volumes = append(created.Volumes, volume.GetName())
	}
	if source.GetMetadata().GetTenant() == ref.Tenant {
		created.Origin = &v1.ActorOrigin{
			Actor:    source.GetSpec().GetActor(),
			ActorUid: source.GetSpec().GetActorUid(),
			Snapshot: created.GetSnapshot(),
		}
	}
	var outcome decision.Outcome
	if source != nil && source.GetMetadata().GetTenant() != ref.Tenant {
		if err := rules.RoomForSnapshots(state, state.Tenant(ref.Tenant), int(source.GetSpec().GetContent().GetSizeBytes())); err != nil {
			return decision.Outcome{}, err
		}
		own := copyOfSource(state, stamp, source, spec.GetTemplate())
		created.Snapshot = names.Generate(ref.Name, stamp.Seed.String())
		outcome = snapshot.Create(outcome, state.Tenant(ref.Tenant), created.GetSnapshot(), own)
	}
	created.SnapshotBytes = source.GetSpec().GetContent().GetSizeBytes()
	return withTTL(outcome.And(ref, created), stamp, request.GetTtl()), nil
}

// copyOfSource describes the clone's own copy of another tenant's snapshot. With that, the other tenant can be deleted.
func copyOfSource(state views.State, stamp decision.Stamp, source *v1.Snapshot, template string) *v1.SnapshotSpec {
	ref, own := stamp.Ref, proto.CloneOf(source.GetSpec())
	own.Actor, own.ActorUid, own.Template = ref.Name, stamp.UID(ref), template
	own.Area = state.Tenant(ref.Tenant).GetMetadata().GetUid()
	own.SourceTenant, own.SourceName = source.GetMetadata().GetTenant(), source.GetMetadata().GetName()
	// What the other tenant left unlimited gets this one's defaults.
	own.Limits = placement.NewLimits(state, ref.Tenant, own.GetLimits())
	return own
}

func roomForActor(state views.State, tenant string) error {
	return rules.ActorQuota.Check(state.Tenant(tenant), 1, state.OwnActors)
}

// CheckMaxima returns RESOURCE_EXHAUSTED if a template's sandboxes ask for more than a tenant's may have.
func CheckMaxima(state views.State, tenant string, spec *v1.TemplateSpec) error {
	if !spec.GetExecutable().MaySandbox() {
		return nil
	}
	return rules.CheckMaxima(state.Tenant(tenant), spec.GetResources().GetLimits())
}

func findTemplate(state views.State, tenant string, spec *v1.ActorSpec) (*v1.Template, error) {
	ref := kinds.Template.Ref(spec.TemplateIn(tenant))
	template := state.Template(ref.Tenant, ref.Name)
	switch {
	case ref.Tenant != tenant && template.GetSpec().GetScope() != v1.Visibility_PUBLISHED:
		return nil, apierr.Precondition("%s does not exist, or is not PUBLISHED", ref)
	case template == nil:
		return nil, apierr.Precondition("%s does not exist; create it first", ref)
	case ref.Tenant != tenant && state.Tenant(ref.Tenant).GetStatus().GetDeleting():
		return nil, apierr.Precondition("%s is being deleted with its tenant", ref)
	}
	return template, nil
}

// findSource returns the snapshot that a clone starts from, and nil for an actor that is no clone.
func findSource(state views.State, stamp decision.Stamp, given *v1.TagReference, template *v1.Template) (*v1.Snapshot, error) {
	if given == nil {
		return nil, nil
	}
	ref := kinds.Tag.Ref(cmp.Or(given.GetTenant(), stamp.Ref.Tenant), given.GetName())
	tag := state.Tag(ref.Tenant, ref.Name)
	switch closed := ref.Tenant != stamp.Ref.Tenant && tag.GetSpec().GetScope() != v1.Visibility_PUBLISHED; {
	case closed && stamp.ByTenant: // a tenant must not learn which tags another has
		return nil, apierr.Precondition("%s does not exist, or is not PUBLISHED", ref)
	case tag == nil:
		return nil, ref.NotFound()
	case closed:
		return nil, apierr.Precondition("%s is not PUBLISHED, so only its own tenant can use it", ref)
	}
	source, err := snapshot.Usable(state, ref.Tenant, tag.GetSpec().GetSnapshot())
	switch {
	case err != nil:
		return nil, err
	case source.GetSpec().GetTemplateUid() != template.GetMetadata().GetUid():
		return nil, apierr.Precondition("%s was taken with another template than %s, or with an earlier one of that name",
			ref, kinds.RefOf(template))
	}
	return source, checkCloneable(template)
}

func checkCloneable(template *v1.Template) error {
	if len(template.GetSpec().GetVolumes()) > 0 {
		return apierr.Precondition("%s has volumes, which no snapshot holds, so its actors cannot be cloned", kinds.RefOf(template))
	}
	return nil
}

func checkClasses(state views.State, template *v1.Template) error {
	for _, volume := range template.GetSpec().GetVolumes() {
		if !slices.ContainsFunc(state.Workers(), func(worker *v1.Worker) bool { return placement.ClassOf(worker, volume) != nil }) {
			return apierr.Precondition("no worker declares the storage class %q; start one with --volume-class", volume.GetStorageClass())
		}
	}
	return nil
}
