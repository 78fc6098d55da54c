package tenant

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	specPrefix     = "spec."
	quotasPrefix   = "spec.quotas."
	defaultsPrefix = "spec.defaultLimits."
	maximaPrefix   = "spec.maxLimits."
)

// validateUpdate leaves the spec to the decision, which sees it whole.
func validateUpdate(request *v1.UpdateTenantRequest, faults *apierr.Faults) {
	if len(request.GetUpdateMask().GetPaths()) > 0 || !changesStorage(request) {
		rules.CheckMask(request.GetUpdateMask(), faults, slices.Concat(
			pathsOf(specPrefix, &v1.TenantSpec{}), pathsOf(quotasPrefix, &v1.Quotas{}), pathsOf(defaultsPrefix, &v1.Limits{}), pathsOf(maximaPrefix, &v1.Limits{}))...)
	}
}

func changesStorage(request *v1.UpdateTenantRequest) bool {
	return request.GetStorage() != nil || request.Shared != nil
}

// reviseStorage sets the units, the kind or both, and keeps what the request leaves out.
func reviseStorage(spec *v1.TenantSpec, request *v1.UpdateTenantRequest) {
	storage := cmp.Or(request.GetStorage(), spec.GetResources(), spec.GetSharedResources())
	shared := request.GetShared() || request.Shared == nil && spec.GetSharedResources() != nil
	spec.Resources, spec.SharedResources, spec.ServerlessResources = storage, nil, nil
	if shared {
		spec.Resources, spec.SharedResources = nil, cmp.Or(storage, &v1.StorageResources{})
	}
}

func pathsOf(prefix string, message proto.Message) (paths []string) {
	fields := message.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		paths = append(paths, prefix+fields.Get(i).JSONName())
	}
	return paths
}

// copyMasked reports whether the mask names any field.
func copyMasked(mask *fieldmaskpb.FieldMask, prefix string, to, from protoreflect.Message) (named bool) {
	for i, path := range pathsOf(prefix, to.Interface()) {
		if field := to.Descriptor().Fields().Get(i); rules.Masks(mask, path) {
			named = true
			if to.Clear(field); from.Has(field) {
				to.Set(field, from.Get(field))
			}
		}
	}
	return named
}

// revisedPart is a message of the spec with the fields that a mask names one by one. Either message may be nil.
func revisedPart[M proto.Message](mask *fieldmaskpb.FieldMask, prefix string, current, given M) M {
	revised, _ := current.ProtoReflect().Type().New().Interface().(M)
	proto.Merge(revised, current)
	if copyMasked(mask, prefix, revised.ProtoReflect(), given.ProtoReflect()) {
		return revised
	}
	return current
}

func revisedSpec(current *v1.TenantSpec, request *v1.UpdateTenantRequest) *v1.TenantSpec {
	spec, given, mask := proto.CloneOf(current), request.GetSpec(), request.GetUpdateMask()
	copyMasked(mask, specPrefix, spec.ProtoReflect(), given.ProtoReflect())
	spec.Quotas = revisedPart(mask, quotasPrefix, spec.GetQuotas(), given.GetQuotas())
	spec.DefaultLimits = revisedPart(mask, defaultsPrefix, spec.GetDefaultLimits(), given.GetDefaultLimits())
	spec.MaxLimits = revisedPart(mask, maximaPrefix, spec.GetMaxLimits(), given.GetMaxLimits())
	if changesStorage(request) {
		reviseStorage(spec, request)
	}
	return spec
}

// update starts an operation only if the provisioner has something new to do.
func update(s subject, request *v1.UpdateTenantRequest) (decision.Outcome, error) {
	old := s.tenant.GetSpec()
	metadata, err := rules.RevisedByMask(s.Ref, s.tenant.GetMetadata(), request.GetMetadata(), request.GetUpdateMask())
	spec := revisedSpec(old, request)
	if err = cmp.Or(err, s.checkRevised(spec)); err != nil || proto.Equal(spec, old) && rules.SameMetadata(metadata, s.tenant.GetMetadata()) {
		return decision.Outcome{}, err
	}
	outcome := s.Record(&v1.TenantUpdated{Time: s.now(), Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec})
	before, wanted := s.backingOf(s.tenant.GetMetadata(), old), s.backingOf(metadata, spec)
	if proto.Equal(before, wanted) {
		return outcome, nil
	}
	var faults apierr.Faults
	s.policy.checkSpec(spec, &faults)
	if err := cmp.Or(faults.Err(), s.checkSamePlace(before, wanted)); err != nil {
		return decision.Outcome{}, err
	}
	started, operation, err := s.provision(wanted, "")
	if err != nil {
		return decision.Outcome{}, err
	}
	return outcome.Then(s.supersede("a new spec took its place"), s.Record(started), operation), nil
}

func (s subject) checkRevised(spec *v1.TenantSpec) error {
	if s.status.GetDeleting() {
		return apierr.Precondition("%s is being deleted, so it cannot be changed", s.Ref)
	}
	var faults apierr.Faults
	checkFields(spec, &faults) // not the provisioner: a tenant whose own has left the configuration can still be paused
	if spec.GetPause() && s.Ref.Name == names.DefaultTenant {
		faults.Add("spec.pause", "cannot be set for %s, which is READY whenever the server is", s.Ref)
	}
	return faults.Err()
}

// checkSamePlace lets only the units change once anything may have been made.
func (s subject) checkSamePlace(before, wanted *v1.TenantBacking) error {
	why := "cannot be changed once the tenant is provisioned"
	if s.status.GetApplied() == nil {
		if s.status.GetClaim() == "" {
			return nil
		}
		why = "cannot be changed, since its database may exist already; retry the operation, or delete the tenant"
	}
	var faults apierr.Faults
	frozen := func(path string, same bool) {
		if !same {
			faults.Add(path, "%s", why)
		}
	}
	frozen("spec.provisioner", before.GetProvisioner() == wanted.GetProvisioner())
	frozen("spec.path", before.GetPath() == wanted.GetPath() || before.GetProvisioner() != wanted.GetProvisioner())
	frozen("spec.skipInitialization", before.GetSkipped() == wanted.GetSkipped())
	if before.GetKind() != wanted.GetKind() {
		faults.Add(kindField(wanted), "the kind is %s, and %s", before.GetKind(), why)
	} else {
		frozen(hostField, before.GetHost() == wanted.GetHost())
	}
	return faults.Err()
}
