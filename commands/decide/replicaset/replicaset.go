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
		decision.Rules[*v1.UpdateReplicaSetRequest]{Validate: validateUpdate, Decide: existing(update), Goal: steady}.Named(subjects.Update),
		decision.Rules[*v1.ScaleReplicaSetRequest]{Validate: validateScale, Decide: existing(scale), Goal: steady}.Named(subjects.Scale),
		decision.Rules[*v1.DeleteReplicaSetRequest]{Decide: existing(remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.ReconcileReplicaSetRequest]{
			Internal: true,
			Decide: existing(func(s subject, _ *v1.ReconcileReplicaSetRequest) (decision.Outcome, error) {
				return s.reconcile(policy.Plan(s.state, s.Stamp)), nil
			}),
		}.Named(subjects.Reconcile),
	}
}

// subject is the set that a command names, with all that is known around it.
type subject struct {
	decision.Stamp
	state views.State
	set   *v1.ReplicaSet
}

func existing[R any](decide func(subject, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		if set := state.ReplicaSet(stamp.Ref.Tenant, stamp.Ref.Name); set != nil {
			return decide(subject{Stamp: stamp, state: state, set: set}, request)
		}
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
}

func (s subject) deleting() bool { return s.set.GetStatus().GetState() == v1.ReplicaSet_DELETING }

func validateCreate(request *v1.CreateReplicaSetRequest, faults *apierr.Faults) {
	checkSpec(request.GetSpec(), faults)
}

func validateUpdate(request *v1.UpdateReplicaSetRequest, faults *apierr.Faults) {
	if request.GetSpec() != nil {
		checkSpec(request.GetSpec(), faults)
	}
}

func validateScale(request *v1.ScaleReplicaSetRequest, faults *apierr.Faults) {
	if request.Replicas == nil {
		faults.Add("replicas", "is required")
	}
	checkReplicas("replicas", request.GetReplicas(), faults)
}

func checkReplicas(path string, replicas int32, faults *apierr.Faults) {
	if replicas < 0 || replicas > maxReplicas {
		faults.Add(path, "is %d; it must be from 0 to %d", replicas, maxReplicas)
	}
}

func checkSpec(spec *v1.ReplicaSetSpec, faults *apierr.Faults) {
	checkReplicas("spec.replicas", spec.GetReplicas(), faults)
	template := spec.GetTemplate()
	rules.CheckRecipe("spec.template.spec", template.GetSpec(), faults)
	rules.CheckLabels("spec.template.labels", template.GetLabels(), rules.MaxLabels-1, faults)
	if _, given := template.GetLabels()[setLabel]; given {
		faults.Add(codec.KeyPath("spec.template.labels", setLabel), "is reserved: Roost sets it to the set's name")
	}
	rules.CheckAnnotations("spec.template.annotations", template.GetAnnotations(), faults)
	if size := proto.Size(template); size > maxTemplateBytes {
		faults.Add("spec.template", "holds %d bytes; the limit is %d", size, maxTemplateBytes)
	}
	backoff := spec.GetRestartBackoff()
	rules.CheckDuration("spec.restartBackoff.initial", backoff.GetInitial(), time.Millisecond, maxBackoff, faults)
	rules.CheckDuration("spec.restartBackoff.max", backoff.GetMax(), max(time.Millisecond, backoff.GetInitial().AsDuration()), maxBackoff, faults)
}

func create(state views.State, stamp decision.Stamp, request *v1.CreateReplicaSetRequest) (decision.Outcome, error) {
	if err := rules.RequireReady(stamp.Ref.Tenant, state.Tenant(stamp.Ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	if state.ReplicaSet(stamp.Ref.Tenant, stamp.Ref.Name) != nil {
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	}
	if err := rules.CheckMaxima(state.Tenant(stamp.Ref.Tenant), request.GetSpec().GetTemplate().GetSpec().GetSandbox().GetLimits()); err != nil {
		return decision.Outcome{}, err
	}
	if err := roomForReplicas(state, stamp.Ref.Tenant, request.GetSpec().Wanted()); err != nil {
		return decision.Outcome{}, err
	}
	metadata := request.GetMetadata()
	return stamp.Record(&v1.ReplicaSetCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: request.GetSpec()}), nil
}

// roomForReplicas counts ended runs too, since a set that is scaled up and down can leave any number of them behind.
func roomForReplicas(state views.State, name string, more int) error {
	tenant := state.Tenant(name)
	kept := func(name string) int { return state.Held(name, kinds.Executable) }
	return cmp.Or(
		rules.ExecutableQuota.Check(tenant, more, state.OpenExecutables),
		rules.ObjectQuotas[kinds.Executable].Check(tenant, more, kept),
	)
}

func update(s subject, request *v1.UpdateReplicaSetRequest) (decision.Outcome, error) {
	if s.deleting() {
		return decision.Outcome{}, apierr.Precondition("%s is DELETING, so it cannot be changed", s.Ref)
	}
	metadata, err := rules.Revised(s.Ref, s.set.GetMetadata(), request.GetMetadata())
	spec := cmp.Or(request.GetSpec(), s.set.GetSpec())
	if err != nil || proto.Equal(spec, s.set.GetSpec()) && rules.SameMetadata(metadata, s.set.GetMetadata()) {
		return decision.Outcome{}, err
	}
	if err := roomForReplicas(s.state, s.Ref.Tenant, spec.Wanted()-s.set.GetSpec().Wanted()); err != nil {
		return decision.Outcome{}, err
	}
	return s.Record(&v1.ReplicaSetUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}

func scale(s subject, request *v1.ScaleReplicaSetRequest) (decision.Outcome, error) {
	spec := proto.CloneOf(s.set.GetSpec())
	spec.Replicas = new(request.GetReplicas())
	return update(s, &v1.UpdateReplicaSetRequest{Spec: spec})
}

func remove(s subject, _ *v1.DeleteReplicaSetRequest) (decision.Outcome, error) {
	if s.deleting() {
		return decision.Outcome{}, nil
	}
	return s.Record(&v1.ReplicaSetDeleteRequested{}), nil
}

func steady(object kinds.Object, _ bool) decision.Progress {
	set, _ := object.(*v1.ReplicaSet)
	if set.GetStatus().GetState() == v1.ReplicaSet_DELETING {
		return decision.Progress{Settled: true, Err: apierr.New(v1.Error_ABORTED, "a later command deleted %s", kinds.RefOf(set))}
	}
	return decision.Progress{Settled: set.GetStatus().GetState() == v1.ReplicaSet_STEADY}
}
