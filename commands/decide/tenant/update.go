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

// validateUpdate checks only the mask. The decision checks the spec, once it has merged the masked fields into the current
// one.
func validateUpdate(request *v1.UpdateTenantRequest, violations *apierr.Faults) {
	if len(request.GetUpdateMask().GetPaths()) > 0 || !changesStorage(request) {
		paths := slices.Concat(
			pathsOf(specPrefix, &v1.TenantSpec{}), pathsOf(quotasPrefix, &v1.Quotas{}),
			pathsOf(defaultsPrefix, &v1.Limits{}), pathsOf(maximaPrefix, &v1.Limits{}),
		)
		rules.CheckMask(request.GetUpdateMask(), violations, paths...)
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

// copyMasked copies the fields that the mask names, and reports whether there were any.
func copyMasked(mask *fieldmaskpb.FieldMask, prefix string, to, from protoreflect.Message) (named bool) {
	for i, path := range pathsOf(prefix, to.Interface()) {
		if field := to.Descriptor().Fields().Get(i); rules.Masks(mask, path) {
			named = true
			to.Clear(field)
			if from.Has(field) {
				to.Set(field, from.Get(field))
			}
		}
	}
	return named
}

// revisedPart returns a message of the spec, such as its quotas, with the single fields that the mask names taken from
// given. Either message may be nil.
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
func update(d decider, request *v1.UpdateTenantRequest) (decision.Outcome, error) {
	old := d.tenant.GetSpec()
	metadata, err := rules.RevisedByMask(d.Ref, d.tenant.GetMetadata(), request.GetMetadata(), request.GetUpdateMask())
	spec := revisedSpec(old, request)
	err = cmp.Or(err, d.checkRevised(spec))
	if err != nil || proto.Equal(spec, old) && rules.SameMetadata(metadata, d.tenant.GetMetadata()) {
		return decision.Outcome{}, err
	}
	outcome := d.Record(&v1.TenantUpdated{Time: d.now(), Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec})
	before, wanted := d.backingOf(d.tenant.GetMetadata(), old), d.backingOf(metadata, spec)
	if proto.Equal(before, wanted) {
		return outcome, nil
	}
	var violations apierr.Faults
	d.policy.checkSpec(spec, &violations)
	if err := cmp.Or(violations.Err(), d.checkSameDatabase(before, wanted)); err != nil {
		return decision.Outcome{}, err
	}
	started, operation, err := d.provision(wanted, "")
	if err != nil {
		return decision.Outcome{}, err
	}
	return outcome.Then(d.supersede("a new spec took its place"), d.Record(started), operation), nil
}

func (d decider) checkRevised(spec *v1.TenantSpec) error {
	if d.status.GetDeleting() {
		return apierr.Precondition("%s is being deleted, so it cannot be changed", d.Ref)
	}
	var violations apierr.Faults
	// The provisioner is not checked, so that a tenant can be paused even if its provisioner has left the configuration.
	checkFields(spec, &violations)
	if spec.GetPause() && d.Ref.Name == names.DefaultTenant {
		violations.Add("spec.pause", "cannot be set for %s, which is READY whenever the server is", d.Ref)
	}
	return violations.Err()
}

// checkSameDatabase refuses to change anything but the storage units once the tenant's database exists, or may exist.
func (d decider) checkSameDatabase(before, wanted *v1.TenantBacking) error {
	why := "cannot be changed once the tenant is provisioned"
	if d.status.GetApplied() == nil {
		if d.status.GetClaim() == "" {
			return nil
		}
		why = "cannot be changed, since its database may exist already; retry the operation, or delete the tenant"
	}
	var violations apierr.Faults
	frozen := func(path string, same bool) {
		if !same {
			violations.Add(path, "%s", why)
		}
	}
	frozen("spec.provisioner", before.GetProvisioner() == wanted.GetProvisioner())
	frozen("spec.path", before.GetPath() == wanted.GetPath() || before.GetProvisioner() != wanted.GetProvisioner())
	frozen("spec.skipInitialization", before.GetSkipped() == wanted.GetSkipped())
	if before.GetKind() != wanted.GetKind() {
		violations.Add(kindField(wanted), "the kind is %s, and %s", before.GetKind(), why)
	} else {
		frozen(hostField, before.GetHost() == wanted.GetHost())
	}
	return violations.Err()
}
