// Package replicaset decides the commands of replica sets. A caller's command only
// changes the spec; reconcile then moves the replicas towards it in bounded steps.
package replicaset

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	maxReplicas = 1000
	// maxTemplateBytes leaves room, in one decision, for what a replica adds.
	maxTemplateBytes = 480 << 10
	maxBackoff       = 24 * time.Hour
)

// Verbs returns the commands of replica sets.
func Verbs(policy executable.Policy) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateReplicaSetRequest]{Validate: validateCreate, Decide: create, Goal: steady}.Named(subjects.Create),
		decision.Rules[*v1.UpdateReplicaSetRequest]{
			Validate: validateUpdate,
			Decide:   existing(update),
			Goal:     steady,
		}.Named(subjects.Update),
		decision.Rules[*v1.ScaleReplicaSetRequest]{Validate: validateScale, Decide: existing(scale), Goal: steady}.Named(subjects.Scale),
		decision.Rules[*v1.DeleteReplicaSetRequest]{Decide: existing(remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.ReconcileReplicaSetRequest]{
			Internal: true,
			Decide: existing(func(d decider, _ *v1.ReconcileReplicaSetRequest) (decision.Outcome, error) {
				return d.reconcile(policy.Plan(d.state, d.Stamp)), nil
			}),
		}.Named(subjects.Reconcile),
	}
}

// decider is what one decision on a replica set works with. Its stamp names the set.
type decider struct {
	decision.Stamp
	state views.State
	set   *v1.ReplicaSet
}

func existing[R any](decide func(decider, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		if set := state.ReplicaSet(stamp.Ref.Tenant, stamp.Ref.Name); set != nil {
			return decide(decider{Stamp: stamp, state: state, set: set}, request)
		}
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
}

func (d decider) deleting() bool { return d.set.GetStatus().GetState() == v1.ReplicaSet_DELETING }

func validateCreate(request *v1.CreateReplicaSetRequest, violations *apierr.Faults) {
	checkSpec(request.GetSpec(), violations)
}

func validateUpdate(request *v1.UpdateReplicaSetRequest, violations *apierr.Faults) {
	if request.GetSpec() != nil {
		checkSpec(request.GetSpec(), violations)
	}
}

func validateScale(request *v1.ScaleReplicaSetRequest, violations *apierr.Faults) {
	if request.Replicas == nil {
		violations.Add("replicas", "is required")
	}
	checkReplicas("replicas", request.GetReplicas(), violations)
}

func checkReplicas(path string, replicas int32, violations *apierr.Faults) {
	if replicas < 0 || replicas > maxReplicas {
		violations.Add(path, "is %d; it must be from 0 to %d", replicas, maxReplicas)
	}
}

func checkSpec(spec *v1.ReplicaSetSpec, violations *apierr.Faults) {
	checkReplicas("spec.replicas", spec.GetReplicas(), violations)
	template := spec.GetTemplate()
	rules.CheckRecipe("spec.template.spec", template.GetSpec(), violations)
	rules.CheckLabels("spec.template.labels", template.GetLabels(), rules.MaxLabels-1, violations)
	if _, given := template.GetLabels()[setLabel]; given {
		violations.Add(codec.KeyPath("spec.template.labels", setLabel), "is reserved: Roost sets it to the set's name")
	}
	rules.CheckAnnotations("spec.template.annotations", template.GetAnnotations(), violations)
	if size := proto.Size(template); size > maxTemplateBytes {
		violations.Add("spec.template", "holds %d bytes; the limit is %d", size, maxTemplateBytes)
	}
	backoff := spec.GetRestartBackoff()
	rules.CheckDuration("spec.restartBackoff.initial", backoff.GetInitial(), time.Millisecond, maxBackoff, violations)
	rules.CheckDuration(
		"spec.restartBackoff.max", backoff.GetMax(), max(time.Millisecond, backoff.GetInitial().AsDuration()), maxBackoff,
		violations,
	)
}

func create(state views.State, stamp decision.Stamp, request *v1.CreateReplicaSetRequest) (decision.Outcome, error) {
	if err := rules.RequireReady(stamp.Ref.Tenant, state.Tenant(stamp.Ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	if state.ReplicaSet(stamp.Ref.Tenant, stamp.Ref.Name) != nil {
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	}
	err := rules.CheckMaxima(state.Tenant(stamp.Ref.Tenant), request.GetSpec().GetTemplate().GetSpec().GetSandbox().GetLimits())
	if err != nil {
		return decision.Outcome{}, err
	}
	if err := roomForReplicas(state, stamp.Ref.Tenant, request.GetSpec().Wanted()); err != nil {
		return decision.Outcome{}, err
	}
	metadata := request.GetMetadata()
	return stamp.Record(&v1.ReplicaSetCreated{
		Labels:      metadata.GetLabels(),
		Annotations: metadata.GetAnnotations(),
		Spec:        request.GetSpec(),
	}), nil
}

// roomForReplicas counts ended runs too, since a set that is scaled up and down can leave any number of them behind.
func roomForReplicas(state views.State, name string, more int) error {
	tenant := state.Tenant(name)
	kept := func(name string) int { return state.CountInTenant(name, kinds.Executable) }
	return cmp.Or(
		rules.ExecutableQuota.Check(tenant, more, state.OpenExecutables),
		rules.ObjectQuotas[kinds.Executable].Check(tenant, more, kept),
	)
}

func update(d decider, request *v1.UpdateReplicaSetRequest) (decision.Outcome, error) {
	if d.deleting() {
		return decision.Outcome{}, apierr.Precondition("%s is DELETING, so it cannot be changed", d.Ref)
	}
	metadata, err := rules.Revised(d.Ref, d.set.GetMetadata(), request.GetMetadata())
	spec := cmp.Or(request.GetSpec(), d.set.GetSpec())
	if err != nil || proto.Equal(spec, d.set.GetSpec()) && rules.SameMetadata(metadata, d.set.GetMetadata()) {
		return decision.Outcome{}, err
	}
	if err := roomForReplicas(d.state, d.Ref.Tenant, spec.Wanted()-d.set.GetSpec().Wanted()); err != nil {
		return decision.Outcome{}, err
	}
	return d.Record(&v1.ReplicaSetUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}

func scale(d decider, request *v1.ScaleReplicaSetRequest) (decision.Outcome, error) {
	spec := proto.CloneOf(d.set.GetSpec())
	spec.Replicas = new(request.GetReplicas())
	return update(d, &v1.UpdateReplicaSetRequest{Spec: spec})
}

func remove(d decider, _ *v1.DeleteReplicaSetRequest) (decision.Outcome, error) {
	if d.deleting() {
		return decision.Outcome{}, nil
	}
	return d.Record(&v1.ReplicaSetDeleteRequested{}), nil
}

func steady(object kinds.Object, _ bool) decision.Progress {
	set, _ := object.(*v1.ReplicaSet)
	if set.GetStatus().GetState() == v1.ReplicaSet_DELETING {
		return decision.Progress{Done: true, Err: apierr.New(v1.Error_ABORTED, "a later command deleted %s", kinds.RefOf(set))}
	}
	return decision.Progress{Done: set.GetStatus().GetState() == v1.ReplicaSet_STEADY}
}
