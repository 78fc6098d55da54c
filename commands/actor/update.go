package actor

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	selectorPath       = "spec.workerSelector"
	selectorLabelsPath = "spec.workerSelector.matchLabels"
)

func validateUpdate(request *v1.UpdateActorRequest, faults *apierr.Faults) {
	rules.CheckMask(request.GetUpdateMask(), faults, selectorPath, selectorLabelsPath)
	checkSelector(request.GetSpec().GetWorkerSelector(), faults)
}

func update(s subject, request *v1.UpdateActorRequest) (decision.Outcome, error) {
	metadata, err := rules.RevisedByMask(s.Ref, s.actor.GetMetadata(), request.GetMetadata(), request.GetUpdateMask())
	spec := proto.CloneOf(s.actor.GetSpec())
	if rules.Masks(request.GetUpdateMask(), selectorPath, selectorLabelsPath) {
		spec.WorkerSelector = request.GetSpec().GetWorkerSelector()
	}
	if err != nil || proto.Equal(spec, s.actor.GetSpec()) && rules.SameMetadata(metadata, s.actor.GetMetadata()) {
		return decision.Outcome{}, err
	}
	return s.Record(&v1.ActorUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}
