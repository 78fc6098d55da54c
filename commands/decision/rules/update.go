package rules

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Revised returns the metadata that an update leaves: the given one, or the current
// one if none is given. It returns ABORTED if the given uid or version is not the object's.
func Revised(ref kinds.Ref, current, given *v1.Metadata) (*v1.Metadata, error) {
	switch {
	case given == nil:
		return current, nil
	case given.GetUid() != "" && given.GetUid() != current.GetUid():
		return nil, apierr.New(v1.Error_ABORTED, "%s has the uid %s, not %s; it was deleted and made again",
			ref, current.GetUid(), apierr.Quote(given.GetUid()))
	case given.GetVersion() != 0 && given.GetVersion() != current.GetVersion():
		return nil, apierr.New(v1.Error_ABORTED, "%s is at version %d, not %d; read it again",
			ref, current.GetVersion(), given.GetVersion())
	}
	return given, nil
}

// SameMetadata reports whether labels and annotations are equal.
func SameMetadata(a, b *v1.Metadata) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

// The paths that every mask may have.
const (
	labelsPath      = "metadata.labels"
	annotationsPath = "metadata.annotations"
)

// samePath reports whether a mask's path means a known one. It may be in snake_case, and may leave out "spec." or
// "metadata.".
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
func CheckMask(mask *fieldmaskpb.FieldMask, violations *apierr.Faults, paths ...string) {
	const maxPaths = 64
	paths = append(paths, labelsPath, annotationsPath)
	if len(mask.GetPaths()) == 0 {
		violations.Add("updateMask", "is required: any of %s", strings.Join(paths, ", "))
	}
	for item, given := range items("updateMask", mask.GetPaths(), maxPaths, violations) {
		if !slices.ContainsFunc(paths, func(known string) bool { return samePath(given, known) }) {
			violations.Add(item, "%s cannot be changed; only %s can", apierr.Quote(given), strings.Join(paths, ", "))
		}
	}
}

// RevisedByMask is like Revised, but takes labels and annotations from the request only if the mask names them.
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
