package actor

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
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
	if len(request.GetUpdateMask().GetPaths()) > 0 || !merges(request) {
		rules.CheckMask(request.GetUpdateMask(), faults, templatePath, envPath, selectorPath, selectorLabelsPath)
	}
	checkRemovals(request, faults)
	if rules.Masks(request.GetUpdateMask(), templatePath) {
		CheckTemplateName(templatePath, request.GetSpec().GetTemplate(), faults)
	}
	rules.CheckActorEnv(envPath, request.GetSpec().GetEnv(), faults)
	checkSelector(request.GetSpec().GetWorkerSelector(), faults)
}

func update(s subject, request *v1.UpdateActorRequest) (decision.Outcome, error) {
	metadata, err := s.updatedMetadata(request)
	spec := proto.CloneOf(s.actor.GetSpec())
	if rules.Masks(request.GetUpdateMask(), selectorPath, selectorLabelsPath) {
		spec.WorkerSelector = request.GetSpec().GetWorkerSelector()
	}
	spec.Env = s.updatedEnv(request)
	if request.GetMerge() {
		err = cmp.Or(err, checkMerged(metadata, spec.GetEnv()))
	}
	if rules.Masks(request.GetUpdateMask(), templatePath) {
		spec.Template = s.spelling(request.GetSpec().GetTemplate())
		err = cmp.Or(err, s.checkTemplate(spec.GetTemplate()))
	}
	addsEnv := request.GetMerge() && len(request.GetSpec().GetEnv()) > 0
	if s.status.GetGolden() && (addsEnv || rules.Masks(request.GetUpdateMask(), templatePath, envPath)) {
		return s.wrongState("it only makes its template's golden snapshot")
	}
	if err != nil || proto.Equal(spec, s.actor.GetSpec()) && rules.SameMetadata(metadata, s.actor.GetMetadata()) {
		return decision.Outcome{}, err
	}
	return s.Record(&v1.ActorUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}
