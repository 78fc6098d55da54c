package application

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	corePath        = "spec.core"
	parentPath      = "spec.parent"
	componentsPath  = "spec.components"
	selectorPath    = "spec.selector"
	matchLabelsPath = "spec.selector.matchLabels"
	kindsPath       = "spec.selector.kinds"
)

// validateUpdate leaves a masked spec to the decision, which sees it whole.
func validateUpdate(request *v1.UpdateApplicationRequest, violations *apierr.Faults) {
	if request.GetUpdateMask() == nil {
		checkSpec(request.GetSpec(), violations)
		return
	}
	rules.CheckMask(request.GetUpdateMask(), violations, corePath, parentPath, componentsPath, selectorPath, matchLabelsPath, kindsPath)
}

func update(s subject, request *v1.UpdateApplicationRequest) (decision.Outcome, error) {
	if s.deleting() {
		return decision.Outcome{}, apierr.Precondition("%s is being deleted, so it cannot be changed", s.Ref)
	}
	metadata, spec, err := s.revised(request)
	if err != nil || proto.Equal(spec, s.app.GetSpec()) && rules.SameMetadata(metadata, s.app.GetMetadata()) {
		return decision.Outcome{}, err
	}
	updated := &v1.ApplicationUpdated{
		Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec, Time: timestamppb.New(s.Time),
	}
	return s.Record(updated), refuseCycle(s.state, s.Ref, metadata.GetLabels(), spec)
}

func (s subject) revised(request *v1.UpdateApplicationRequest) (*v1.Metadata, *v1.ApplicationSpec, error) {
	mask := request.GetUpdateMask()
	if mask == nil {
		metadata, err := rules.Revised(s.Ref, s.app.GetMetadata(), request.GetMetadata())
		return metadata, cmp.Or(request.GetSpec(), s.app.GetSpec()), err
	}
	metadata, err := rules.RevisedByMask(s.Ref, s.app.GetMetadata(), request.GetMetadata(), mask)
	spec := maskedSpec(s.app.GetSpec(), request.GetSpec(), mask)
	var violations apierr.Faults
	checkSpec(spec, &violations)
	return metadata, spec, cmp.Or(err, violations.Err())
}

// maskedSpec takes from given what the mask names, and the rest from current.
func maskedSpec(current, given *v1.ApplicationSpec, mask *fieldmaskpb.FieldMask) *v1.ApplicationSpec {
	source := func(paths ...string) *v1.ApplicationSpec {
		if rules.Masks(mask, paths...) {
			return given
		}
		return current
	}
	spec := &v1.ApplicationSpec{
		Core: source(corePath).GetCore(), Parent: source(parentPath).GetParent(), Components: source(componentsPath).GetComponents(),
		Selector: source(selectorPath).GetSelector(),
	}
	if !rules.Masks(mask, matchLabelsPath, kindsPath) {
		return spec
	}
	spec.Selector = &v1.ComponentSelector{
		MatchLabels: source(selectorPath, matchLabelsPath).GetSelector().GetMatchLabels(),
		Kinds:       source(selectorPath, kindsPath).GetSelector().GetKinds(),
	}
	// Clearing the labels removes the selector, unless the same update asks for kinds.
	asksForKinds := rules.Masks(mask, selectorPath, kindsPath) && len(given.GetSelector().GetKinds()) > 0
	if len(spec.GetSelector().GetMatchLabels()) == 0 && !asksForKinds {
		spec.Selector = nil
	}
	return spec
}
