// Package rules holds the checks that several kinds share.
package rules

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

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

// CheckMetadata checks what a caller may set of an object that is to be ref.
func CheckMetadata(metadata *v1.Metadata, ref kinds.Ref, faults *apierr.Faults) {
	if name := metadata.GetName(); name != "" && name != ref.Name {
		faults.Add("metadata.name", "is %s, but the command is for %s", apierr.Quote(name), apierr.Quote(ref.Name))
	}
	switch tenant := metadata.GetTenant(); {
	case tenant == "" || tenant == ref.Tenant:
	case ref.Kind.Global():
		faults.Add("metadata.tenant", "must be empty, since a %s belongs to no tenant", ref.Kind)
	default:
		faults.Add("metadata.tenant", "is %s, but the command is for tenant %s", apierr.Quote(tenant), apierr.Quote(ref.Tenant))
	}
	CheckLabels("metadata.labels", metadata.GetLabels(), MaxLabels, faults)
	CheckAnnotations("metadata.annotations", metadata.GetAnnotations(), faults)
}

// CheckLabels checks each pair or, if there are too many, reports only that.
func CheckLabels(path string, labels map[string]string, limit int, faults *apierr.Faults) {
	if len(labels) > limit {
		faults.Add(path, "has %d pairs; the limit is %d", len(labels), limit)
		return
	}
	for _, key := range sortedKeys(labels) {
		faults.Check(codec.KeyPath(path, key), names.CheckLabelKey(key))
		faults.Check(codec.KeyPath(path, key), names.CheckLabelValue(labels[key]))
	}
}

// CheckAnnotations checks each key or, if all is too large, reports only that.
func CheckAnnotations(path string, annotations map[string]string, faults *apierr.Faults) {
	size := 0
	for key, value := range annotations {
		size += len(key) + len(value)
	}
	if size > maxAnnotationBytes {
		faults.Add(path, "holds %d bytes; the limit is %d", size, maxAnnotationBytes)
		return
	}
	for _, key := range sortedKeys(annotations) {
		faults.Check(codec.KeyPath(path, key), names.CheckLabelKey(key))
	}
}

func sortedKeys(pairs map[string]string) []string {
	if len(pairs) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(pairs))
}

// CheckDuration checks a duration that is given.
func CheckDuration(path string, duration *durationpb.Duration, least, most time.Duration, faults *apierr.Faults) {
	if given := duration.AsDuration(); duration != nil && (given < least || given > most) {
		faults.Add(path, "is %s; it must be from %s to %s", given, least, most)
	}
}

// Revised returns the metadata that an update leaves: the given one, or the current
// one if none is given. It returns ABORTED if the given uid or version is not the object's.
func Revised(ref kinds.Ref, current, given *v1.Metadata) (*v1.Metadata, error) {
	switch {
	case given == nil:
		return current, nil
	case given.GetUid() != "" && given.GetUid() != current.GetUid():
		return nil, apierr.New(v1.Error_ABORTED, "%s has the uid %s, not %s; it was deleted and made again", ref, current.GetUid(), apierr.Quote(given.GetUid()))
	case given.GetVersion() != 0 && given.GetVersion() != current.GetVersion():
		return nil, apierr.New(v1.Error_ABORTED, "%s is at version %d, not %d; read it again", ref, current.GetVersion(), given.GetVersion())
	}
	return given, nil
}

// SameMetadata reports whether labels and annotations are equal.
func SameMetadata(a, b *v1.Metadata) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

// RequireInService is RequireReady for what goes on during a pause.
func RequireInService(name string, tenant *v1.Tenant) error {
	if state := tenant.GetStatus().GetState(); state == v1.Tenant_PAUSING || state == v1.Tenant_PAUSED {
		return nil
	}
	return RequireReady(name, tenant)
}

// RequireReady returns FAILED_PRECONDITION unless the named tenant is READY.
func RequireReady(name string, tenant *v1.Tenant) error {
	ref := kinds.Tenant.Ref("", name)
	switch state := tenant.GetStatus().GetState(); {
	case tenant == nil:
		return apierr.Precondition("%s does not exist; create it first", ref)
	case state == v1.Tenant_PROVISIONING:
		return apierr.Precondition("%s is still PROVISIONING; give its create a `wait`", ref)
	case state == v1.Tenant_PENDING:
		return apierr.Precondition("%s is PENDING, %s", ref, tenant.GetStatus().GetMessage())
	case state == v1.Tenant_PAUSING || state == v1.Tenant_PAUSED:
		return apierr.Precondition("%s is %s; resume the tenant first", ref, state)
	case state != v1.Tenant_READY:
		return apierr.Precondition("%s is %s, not READY", ref, state)
	}
	return nil
}
