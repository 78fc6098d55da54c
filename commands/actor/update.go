package actor

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	templatePath       = "spec.template"
	envPath            = "spec.env"
	selectorPath       = "spec.workerSelector"
	selectorLabelsPath = "spec.workerSelector.matchLabels"
)

func validateUpdate(request *v1.UpdateActorRequest, faults *apierr.Faults) {
	rules.CheckMask(request.GetUpdateMask(), faults, templatePath, envPath, selectorPath, selectorLabelsPath)
	if rules.Masks(request.GetUpdateMask(), templatePath) {
		CheckTemplateName(templatePath, request.GetSpec().GetTemplate(), faults)
	}
	rules.CheckActorEnv(envPath, request.GetSpec().GetEnv(), faults)
	checkSelector(request.GetSpec().GetWorkerSelector(), faults)
}

func update(s subject, request *v1.UpdateActorRequest) (decision.Outcome, error) {
	metadata, err := rules.RevisedByMask(s.Ref, s.actor.GetMetadata(), request.GetMetadata(), request.GetUpdateMask())
	spec := proto.CloneOf(s.actor.GetSpec())
	if rules.Masks(request.GetUpdateMask(), selectorPath, selectorLabelsPath) {
		spec.WorkerSelector = request.GetSpec().GetWorkerSelector()
	}
	if rules.Masks(request.GetUpdateMask(), envPath) {
		spec.Env = request.GetSpec().GetEnv()
	}
	if rules.Masks(request.GetUpdateMask(), templatePath) {
		spec.Template = s.spelling(request.GetSpec().GetTemplate())
		err = cmp.Or(err, s.checkTemplate(spec.GetTemplate()))
	}
	if s.status.GetGolden() && rules.Masks(request.GetUpdateMask(), templatePath, envPath) {
		return s.wrongState("it only makes its template's golden snapshot")
	}
	if err != nil || proto.Equal(spec, s.actor.GetSpec()) && rules.SameMetadata(metadata, s.actor.GetMetadata()) {
		return decision.Outcome{}, err
	}
	return s.Record(&v1.ActorUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}
