package tenant

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/quantity"
)

const (
	defaultDomain = "Root"
	// skipAnnotation is how YDB's operator spells spec.skipInitialization.
	skipAnnotation = "ydb.tech/skip-initialization"

	maxWordBytes = 63
	maxPathBytes = 255
	maxUnitKinds = 16
	maxUnitCount = 100_000

	dedicatedField  = "spec.resources"
	sharedField     = "spec.sharedResources"
	serverlessField = "spec.serverlessResources"
	hostField       = serverlessField + ".sharedTenant"
)

var word = regexp.MustCompile(`^[A-Za-z0-9]([-_A-Za-z0-9]*[A-Za-z0-9])?$`)

func (p Policy) checkSpec(spec *v1.TenantSpec, violations *apierr.Faults) {
	known := append(slices.Sorted(maps.Keys(p.Provisioners)), v1.LocalProvisioner)
	if name := spec.GetProvisioner(); name != "" && !slices.Contains(known, name) {
		violations.Add("spec.provisioner", "unknown provisioner %s; %s", apierr.Quote(name), apierr.Suggest(name, known))
	}
	checkFields(spec, violations)
}

// checkFields checks what does not depend on the server's configuration.
func checkFields(spec *v1.TenantSpec, violations *apierr.Faults) {
	var given []string
	if spec.GetResources() != nil {
		given = append(given, dedicatedField)
	}
	if spec.GetSharedResources() != nil {
		given = append(given, sharedField)
	}
	if spec.GetServerlessResources() != nil {
		given = append(given, serverlessField)
	}
	for i := 1; i < len(given); i++ {
		violations.Add(given[i], "cannot be given beside %s; a tenant is of one kind", given[0])
	}
	checkUnits(dedicatedField+".storageUnits", spec.GetResources().GetStorageUnits(), violations)
	checkUnits(sharedField+".storageUnits", spec.GetSharedResources().GetStorageUnits(), violations)
	if serverless := spec.GetServerlessResources(); serverless != nil {
		violations.Check(hostField, names.Check(serverless.GetSharedTenant()))
	}
	checkPath(spec, violations)
	_, err := quantity.Bytes(spec.GetQuotas().GetSnapshotBytes())
	violations.Check("spec.quotas.snapshotBytes", err)
	_, err = quantity.Bytes(spec.GetQuotas().GetLogBytes())
	violations.Check("spec.quotas.logBytes", err)
	_, err = quantity.Bytes(spec.GetQuotas().GetImageBytes())
	violations.Check("spec.quotas.imageBytes", err)
	rules.CheckTenantLimits(spec, violations)
}

func checkUnits(path string, units []*v1.StorageUnit, violations *apierr.Faults) {
	if len(units) > maxUnitKinds {
		violations.Add(path, "has %d entries; the limit is %d", len(units), maxUnitKinds)
		return
	}
	for i, unit := range units {
		checkWord(codec.IndexPath(path, i)+".unitKind", unit.GetUnitKind(), violations)
		if count := unit.GetCount(); count < 1 || count > maxUnitCount {
			violations.Add(codec.IndexPath(path, i)+".count", "is %d; it must be from 1 to %d", count, maxUnitCount)
		}
	}
}

func checkWord(path, text string, violations *apierr.Faults) {
	if len(text) > maxWordBytes || !word.MatchString(text) {
		violations.Add(path, "%s must be 1 to %d letters and digits, with - or _ inside", apierr.Quote(text), maxWordBytes)
	}
}

func checkPath(spec *v1.TenantSpec, violations *apierr.Faults) {
	domain, path := cmp.Or(spec.GetDomain(), defaultDomain), spec.GetPath()
	checkWord("spec.domain", domain, violations)
	switch rest, inside := strings.CutPrefix(path, "/"+domain+"/"); {
	case path == "":
	case len(path) > maxPathBytes:
		violations.Add("spec.path", "is %d bytes long; the limit is %d", len(path), maxPathBytes)
	case !inside:
		violations.Add("spec.path", "%s is outside its domain; it must start with %s", apierr.Quote(path), apierr.Quote("/"+domain+"/"))
	case slices.ContainsFunc(strings.Split(rest, "/"), func(segment string) bool { return !word.MatchString(segment) }):
		violations.Add("spec.path", "each segment of %s must be letters and digits, with - or _ inside", apierr.Quote(path))
	}
}

// backingOf returns what the provisioner has to make for a valid spec, with the defaults filled in. provision adds what
// comes from a host.
func (d decider) backingOf(metadata *v1.Metadata, spec *v1.TenantSpec) *v1.TenantBacking {
	backing := &v1.TenantBacking{
		Provisioner: cmp.Or(spec.GetProvisioner(), v1.LocalProvisioner), Kind: v1.TenantBacking_DEDICATED,
		Host:    spec.GetServerlessResources().GetSharedTenant(),
		Skipped: spec.GetSkipInitialization() || metadata.GetAnnotations()[skipAnnotation] == "true",
	}
	if spec.GetSharedResources() != nil {
		backing.Kind = v1.TenantBacking_SHARED
	} else if backing.GetHost() != "" {
		backing.Kind = v1.TenantBacking_SERVERLESS
	}
	if d.policy.Provisioners[backing.GetProvisioner()] == YDB {
		backing.Path = cmp.Or(spec.GetPath(), "/"+cmp.Or(spec.GetDomain(), defaultDomain)+"/"+d.Ref.Name)
	}
	counts, total := map[string]uint32{}, uint64(0)
	for _, unit := range cmp.Or(spec.GetResources(), spec.GetSharedResources()).GetStorageUnits() {
		counts[unit.GetUnitKind()] += unit.GetCount()
		total += uint64(unit.GetCount())
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		backing.StorageUnits = append(backing.StorageUnits, &v1.StorageUnit{UnitKind: kind, Count: counts[kind]})
	}
	if backing.GetProvisioner() == v1.LocalProvisioner && d.policy.UnitBytes > 0 {
		backing.SnapshotBytes = min(total, quantity.Max/d.policy.UnitBytes) * d.policy.UnitBytes
	}
	return backing
}

func kindField(backing *v1.TenantBacking) string {
	return map[v1.TenantBacking_Kind]string{
		v1.TenantBacking_DEDICATED: dedicatedField, v1.TenantBacking_SHARED: sharedField, v1.TenantBacking_SERVERLESS: serverlessField,
	}[backing.GetKind()]
}
