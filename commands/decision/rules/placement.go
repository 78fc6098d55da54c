package rules

import (
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	maxSelectorTerms  = 10
	maxSelectorValues = 64
	maxVolumes        = 32
)

// CheckWorkerSelector checks the selector at path.
func CheckWorkerSelector(path string, selector *v1.WorkerSelector, violations *apierr.Faults) {
	if selector == nil {
		return
	}
	CheckLabels(codec.FieldPath(path, "matchLabels"), selector.GetMatchLabels(), maxSelectorTerms, violations)
	expressions := codec.FieldPath(path, "matchExpressions")
	for item, required := range items(expressions, selector.GetMatchExpressions(), maxSelectorTerms, violations) {
		violations.Check(codec.FieldPath(item, "key"), names.CheckLabelKey(required.GetKey()))
		operator, values := required.GetOperator(), codec.FieldPath(item, "values")
		takesValues := operator == v1.WorkerSelector_Requirement_IN || operator == v1.WorkerSelector_Requirement_NOT_IN
		if operator == v1.WorkerSelector_Requirement_OPERATOR_UNSPECIFIED {
			violations.Add(codec.FieldPath(item, "operator"), "is required: IN, NOT_IN, EXISTS or DOES_NOT_EXIST")
		} else if takesValues != (len(required.GetValues()) > 0) {
			violations.Add(values, "must be given for IN and NOT_IN, and only for those")
		}
		for valuePath, value := range items(values, required.GetValues(), maxSelectorValues, violations) {
			violations.Check(valuePath, names.CheckLabelValue(value))
		}
	}
}

// CheckVolumes checks a template's volumes.
func CheckVolumes(path string, volumes []*v1.Volume, violations *apierr.Faults) {
	seen := uniqueNames{}
	for item, volume := range items(path, volumes, maxVolumes, violations) {
		violations.Check(codec.FieldPath(item, "name"), names.Check(volume.GetName()))
		seen.check(codec.FieldPath(item, "name"), volume.GetName(), violations)
		violations.Check(codec.FieldPath(item, "storageClass"), names.Check(volume.GetStorageClass()))
	}
}
