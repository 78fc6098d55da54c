package rules

import (
	"maps"
	"slices"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	// MaxLabels bounds one object's labels.
	MaxLabels          = 64
	maxAnnotationBytes = 256 << 10
)

// CheckMetadata checks the metadata of a request, which must agree with the object that the command names.
func CheckMetadata(metadata *v1.Metadata, ref kinds.Ref, violations *apierr.Faults) {
	if name := metadata.GetName(); name != "" && name != ref.Name {
		violations.Add("metadata.name", "is %s, but the command is for %s", apierr.Quote(name), apierr.Quote(ref.Name))
	}
	switch tenant := metadata.GetTenant(); {
	case tenant == "" || tenant == ref.Tenant:
	case ref.Kind.Global():
		violations.Add("metadata.tenant", "must be empty, since a %s belongs to no tenant", ref.Kind)
	default:
		violations.Add("metadata.tenant", "is %s, but the command is for tenant %s", apierr.Quote(tenant), apierr.Quote(ref.Tenant))
	}
	CheckLabels("metadata.labels", metadata.GetLabels(), MaxLabels, violations)
	CheckAnnotations("metadata.annotations", metadata.GetAnnotations(), violations)
}

// CheckLabels checks each label. If there are more than limit, it reports only that.
func CheckLabels(path string, labels map[string]string, limit int, violations *apierr.Faults) {
	if len(labels) > limit {
		violations.Add(path, "has %d pairs; the limit is %d", len(labels), limit)
		return
	}
	for _, key := range sortedKeys(labels) {
		violations.Check(codec.KeyPath(path, key), names.CheckLabelKey(key))
		violations.Check(codec.KeyPath(path, key), names.CheckLabelValue(labels[key]))
	}
}

// CheckAnnotations checks each key. If the annotations are too large, it reports only that.
func CheckAnnotations(path string, annotations map[string]string, violations *apierr.Faults) {
	size := 0
	for key, value := range annotations {
		size += len(key) + len(value)
	}
	if size > maxAnnotationBytes {
		violations.Add(path, "holds %d bytes; the limit is %d", size, maxAnnotationBytes)
		return
	}
	for _, key := range sortedKeys(annotations) {
		violations.Check(codec.KeyPath(path, key), names.CheckLabelKey(key))
	}
}

func sortedKeys(pairs map[string]string) []string {
	if len(pairs) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(pairs))
}
