package rules

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The paths that every mask may have.
const (
	labelsPath      = "metadata.labels"
	annotationsPath = "metadata.annotations"
)

// samePath lets a path be in snake_case, and be without "spec." or "metadata.".
func samePath(given, known string) bool {
	_, short, _ := strings.Cut(known, ".")
	given = strings.ReplaceAll(given, "_", "")
	return strings.EqualFold(given, known) || strings.EqualFold(given, short)
}

// Masks reports whether the mask has any of the paths.
func Masks(mask *fieldmaskpb.FieldMask, paths ...string) bool {
	return slices.ContainsFunc(mask.GetPaths(), func(given string) bool {
		return slices.ContainsFunc(paths, func(known string) bool { return samePath(given, known) })
	})
}

// CheckMask checks that a mask has only labels, annotations and the given paths.
func CheckMask(mask *fieldmaskpb.FieldMask, faults *apierr.Faults, paths ...string) {
	const maxPaths = 64
	paths = append(paths, labelsPath, annotationsPath)
	if len(mask.GetPaths()) == 0 {
		faults.Add("updateMask", "is required: any of %s", strings.Join(paths, ", "))
	}
	for item, given := range items("updateMask", mask.GetPaths(), maxPaths, faults) {
		if !slices.ContainsFunc(paths, func(known string) bool { return samePath(given, known) }) {
			faults.Add(item, "%s cannot be changed; only %s can", apierr.Quote(given), strings.Join(paths, ", "))
		}
	}
}

// RevisedByMask is Revised for the parts that a mask names.
func RevisedByMask(ref kinds.Ref, current, given *v1.Metadata, mask *fieldmaskpb.FieldMask) (*v1.Metadata, error) {
	revised := &v1.Metadata{Labels: current.GetLabels(), Annotations: current.GetAnnotations()}
	if Masks(mask, labelsPath) {
		revised.Labels = given.GetLabels()
	}
	if Masks(mask, annotationsPath) {
		revised.Annotations = given.GetAnnotations()
	}
	_, err := Revised(ref, current, given)
	return revised, err
}
