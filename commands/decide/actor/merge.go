package actor

import (
	"maps"
	"slices"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxRemovals bounds each list of keys or names to remove.
const maxRemovals = 1024

// merges reports whether an update adds or removes single labels, annotations or variables.
func merges(request *v1.UpdateActorRequest) bool {
	return request.GetMerge() || len(request.GetRemoveLabels())+len(request.GetRemoveAnnotations())+len(request.GetRemoveEnv()) > 0
}

func checkRemovals(request *v1.UpdateActorRequest, faults *apierr.Faults) {
	check := func(path string, keys []string) {
		if len(keys) > maxRemovals {
			faults.Add(path, "has %d items; the limit is %d", len(keys), maxRemovals)
		}
	}
	check("removeLabels", request.GetRemoveLabels())
	check("removeAnnotations", request.GetRemoveAnnotations())
	check("removeEnv", request.GetRemoveEnv())
}

// updatedMetadata removes before it merges, so a key that is both removed and merged is set.
func (s subject) updatedMetadata(request *v1.UpdateActorRequest) (*v1.Metadata, error) {
	current, given := s.actor.GetMetadata(), request.GetMetadata()
	base, err := rules.RevisedByMask(s.Ref, current, given, request.GetUpdateMask())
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

// updatedEnv keeps a variable in its place when its value is set, so that setting the same value changes nothing.
func (s subject) updatedEnv(request *v1.UpdateActorRequest) []*v1.EnvVar {
	base, added := s.actor.GetSpec().GetEnv(), []*v1.EnvVar(nil)
	switch {
	case request.GetMerge():
		added = request.GetSpec().GetEnv()
	case rules.Masks(request.GetUpdateMask(), envPath):
		base = request.GetSpec().GetEnv()
	}
	env := slices.DeleteFunc(slices.Clone(base), func(variable *v1.EnvVar) bool { return slices.Contains(request.GetRemoveEnv(), variable.GetName()) })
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

// checkMerged holds the result of a merge to the limits that each part of it has met alone.
func checkMerged(metadata *v1.Metadata, env []*v1.EnvVar) error {
	var faults apierr.Faults
	rules.CheckLabels("metadata.labels", metadata.GetLabels(), rules.MaxLabels, &faults)
	rules.CheckAnnotations("metadata.annotations", metadata.GetAnnotations(), &faults)
	rules.CheckActorEnv(envPath, env, &faults)
	return faults.Err()
}
