package actor

import (
	"cmp"
	"maps"
	"slices"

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

func validateUpdate(request *v1.UpdateActorRequest, violations *apierr.Faults) {
	if len(request.GetUpdateMask().GetPaths()) > 0 || !merges(request) {
		rules.CheckMask(request.GetUpdateMask(), violations, templatePath, envPath, selectorPath, selectorLabelsPath)
	}
	checkRemovals(request, violations)
	if rules.Masks(request.GetUpdateMask(), templatePath) {
		CheckTemplateName(templatePath, request.GetSpec().GetTemplate(), violations)
	}
	rules.CheckActorEnv(envPath, request.GetSpec().GetEnv(), violations)
	checkSelector(request.GetSpec().GetWorkerSelector(), violations)
}

func update(d decider, request *v1.UpdateActorRequest) (decision.Outcome, error) {
	metadata, err := d.updatedMetadata(request)
	spec := proto.CloneOf(d.actor.GetSpec())
	if rules.Masks(request.GetUpdateMask(), selectorPath, selectorLabelsPath) {
		spec.WorkerSelector = request.GetSpec().GetWorkerSelector()
	}
	spec.Env = d.updatedEnv(request)
	if request.GetMerge() {
		err = cmp.Or(err, checkMerged(metadata, spec.GetEnv()))
	}
	if rules.Masks(request.GetUpdateMask(), templatePath) {
		spec.Template = d.knownName(request.GetSpec().GetTemplate())
		err = cmp.Or(err, d.checkTemplate(spec.GetTemplate()))
	}
	addsEnv := request.GetMerge() && len(request.GetSpec().GetEnv()) > 0
	if d.status.GetGolden() && (addsEnv || rules.Masks(request.GetUpdateMask(), templatePath, envPath)) {
		return d.wrongState("it only makes its template's golden snapshot")
	}
	if err != nil || proto.Equal(spec, d.actor.GetSpec()) && rules.SameMetadata(metadata, d.actor.GetMetadata()) {
		return decision.Outcome{}, err
	}
	return d.Record(&v1.ActorUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}

// maxRemovals bounds each list of keys or names to remove.
const maxRemovals = 1024

// merges reports whether an update adds or removes single labels, annotations or variables.
func merges(request *v1.UpdateActorRequest) bool {
	return request.GetMerge() || len(request.GetRemoveLabels())+len(request.GetRemoveAnnotations())+len(request.GetRemoveEnv()) > 0
}

func checkRemovals(request *v1.UpdateActorRequest, violations *apierr.Faults) {
	check := func(path string, keys []string) {
		if len(keys) > maxRemovals {
			violations.Add(path, "has %d items; the limit is %d", len(keys), maxRemovals)
		}
	}
	check("removeLabels", request.GetRemoveLabels())
	check("removeAnnotations", request.GetRemoveAnnotations())
	check("removeEnv", request.GetRemoveEnv())
}

// updatedMetadata removes before it merges, so a key that is both removed and merged is set.
func (d decider) updatedMetadata(request *v1.UpdateActorRequest) (*v1.Metadata, error) {
	current, given := d.actor.GetMetadata(), request.GetMetadata()
	base, err := rules.RevisedByMask(d.Ref, current, given, request.GetUpdateMask())
	added := &v1.Metadata{}
	if request.GetMerge() {
		base, added = current, given
	}
	return &v1.Metadata{
		Labels:      mergePairs(base.GetLabels(), request.GetRemoveLabels(), added.GetLabels()),
		Annotations: mergePairs(base.GetAnnotations(), request.GetRemoveAnnotations(), added.GetAnnotations()),
	}, err
}

func mergePairs(base map[string]string, removed []string, added map[string]string) map[string]string {
	merged := make(map[string]string, len(base)+len(added))
	maps.Copy(merged, base)
	for _, key := range removed {
		delete(merged, key)
	}
	maps.Copy(merged, added)
	return merged
}

// updatedEnv keeps a variable at its position when its value is set, so that setting the same value changes nothing.
func (d decider) updatedEnv(request *v1.UpdateActorRequest) []*v1.EnvVar {
	base, added := d.actor.GetSpec().GetEnv(), []*v1.EnvVar(nil)
	switch {
	case request.GetMerge():
		added = request.GetSpec().GetEnv()
	case rules.Masks(request.GetUpdateMask(), envPath):
		base = request.GetSpec().GetEnv()
	}
	env := slices.DeleteFunc(slices.Clone(base), func(variable *v1.EnvVar) bool {
		return slices.Contains(request.GetRemoveEnv(), variable.GetName())
	})
	for _, variable := range added {
		// Of two variables with one name the later counts.
		i := len(env) - 1
		for i >= 0 && env[i].GetName() != variable.GetName() {
			i--
		}
		if i >= 0 {
			env[i] = variable
		} else {
			env = append(env, variable)
		}
	}
	return env
}

// checkMerged checks the limits again on the result of a merge, since validation saw only the request's part.
func checkMerged(metadata *v1.Metadata, env []*v1.EnvVar) error {
	var violations apierr.Faults
	rules.CheckLabels("metadata.labels", metadata.GetLabels(), rules.MaxLabels, &violations)
	rules.CheckAnnotations("metadata.annotations", metadata.GetAnnotations(), &violations)
	rules.CheckActorEnv(envPath, env, &violations)
	return violations.Err()
}
