package rules

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// defaultProcesses is what a sandbox has if nothing sets a limit on its processes.
const defaultProcesses = 1024

// resource describes one of the limits that are quantities: CPU, memory or disk.
type resource struct {
	name   string
	field  func(*v1.Limits) *string
	amount func(v1.Amounts) int64
	format func(int64) string
	// untrusted is the default for a tenant that is not trusted.
	untrusted int64
	// least is the lowest limit with which a sandbox starts.
	least int64
}

var resources = []resource{
	{
		name: "cpu", untrusted: 2000, least: leastMilliCPU, format: quantity.FormatMilliCPU,
		field:  func(l *v1.Limits) *string { return &l.Cpu },
		amount: func(a v1.Amounts) int64 { return a.MilliCPU },
	},
	{
		name: "memory", untrusted: 2 << 30, least: leastMemory, format: quantity.FormatBytes,
		field:  func(l *v1.Limits) *string { return &l.Memory },
		amount: func(a v1.Amounts) int64 { return a.MemoryBytes },
	},
	{
		name: "disk", untrusted: 10 << 30, least: leastDisk, format: quantity.FormatBytes,
		field:  func(l *v1.Limits) *string { return &l.Disk },
		amount: func(a v1.Amounts) int64 { return a.DiskBytes },
	},
}

func (r resource) of(limits *v1.Limits) int64 { return r.amount(quantity.OfLimits(limits)) }

// Totals are what the limits of a tenant's sandboxes may add up to.
func Totals(quotas *v1.Quotas) *v1.Limits {
	return &v1.Limits{Cpu: quotas.GetCpu(), Memory: quotas.GetMemory(), Disk: quotas.GetDisk()}
}

// Share is how much of a worker's capacity the executables of one untrusted tenant may take.
func Share(capacity int64) int64 { return capacity / 2 }

// tighter returns the lower of two limits, of which 0 means none.
func tighter(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// looser returns the higher of two limits, of which 0 means none.
func looser(a, b int64) int64 {
	if a == 0 || b == 0 {
		return 0
	}
	return max(a, b)
}

// LimitsFor completes the limits that a new sandbox asks for with its tenant's defaults. The result is nil for no limits.
// Largest is the most capacity that any worker has. A default that the admin has not set shrinks to half of that, so
// that one tenant's sandbox leaves room for another's.
func LimitsFor(tenant *v1.Tenant, asked *v1.Limits, largest v1.Amounts) *v1.Limits {
	return complete(tenant, asked, func(r resource) int64 { return r.byDefault(tenant, largest) })
}

// LimitsAfter is like LimitsFor, for a sandbox that wakes from state which it saved under earlier limits, or under none. A
// default never lowers those, since the state may need them. A maximum does.
func LimitsAfter(tenant *v1.Tenant, asked, earlier *v1.Limits, largest v1.Amounts) *v1.Limits {
	return complete(tenant, asked, func(r resource) int64 { return looser(r.byDefault(tenant, largest), r.of(earlier)) })
}

func (r resource) byDefault(tenant *v1.Tenant, largest v1.Amounts) int64 {
	if given := r.of(tenant.GetSpec().GetDefaultLimits()); given > 0 || tenant.GetSpec().GetTrusted() {
		return given
	}
	capacity := r.amount(largest)
	return tighter(r.untrusted, max(Share(capacity), min(capacity, r.least)))
}

// complete fills each limit that is not asked for with unasked, lowered to the tenant's maximum and total.
func complete(tenant *v1.Tenant, asked *v1.Limits, unasked func(resource) int64) *v1.Limits {
	spec, limits := tenant.GetSpec(), proto.CloneOf(cmp.Or(asked, &v1.Limits{}))
	for _, r := range resources {
		amount := tighter(unasked(r), tighter(r.of(spec.GetMaxLimits()), r.of(Totals(spec.GetQuotas()))))
		if field := r.field(limits); *field == "" && amount > 0 {
			*field = r.format(amount)
		}
	}
	limits.Processes = cmp.Or(limits.GetProcesses(), spec.GetDefaultLimits().GetProcesses())
	if most := spec.GetMaxLimits().GetProcesses(); limits.GetProcesses() == 0 && most < defaultProcesses {
		limits.Processes = most
	}
	if proto.Size(limits) == 0 {
		return nil
	}
	return limits
}

// CheckMaxima returns RESOURCE_EXHAUSTED if a tenant could never run a sandbox with the limits.
func CheckMaxima(tenant *v1.Tenant, limits *v1.Limits) error {
	most := tenant.GetSpec().GetMaxLimits()
	refusal := func(name string, asked, limit string) error {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the sandbox's %s limit of %v is over maxLimits.%[1]s of %[3]s, which is %[4]v; ask for less, or have the admin raise that",
			name, asked, kinds.RefOf(tenant), limit)
	}
	for _, r := range resources {
		if limit := r.of(most); limit > 0 && r.of(limits) > limit {
			return refusal(r.name, *r.field(limits), *r.field(most))
		}
		if total := r.of(Totals(tenant.GetSpec().GetQuotas())); total > 0 && r.of(limits) > total {
			return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
				"the sandbox's %s limit of %s is over the whole quota %[1]s of %[3]s, "+
					"which is %[4]s; ask for less, or have the admin raise the quota",
				r.name, *r.field(limits), kinds.RefOf(tenant), r.format(total))
		}
	}
	if limit := most.GetProcesses(); limit > 0 && limits.GetProcesses() > limit {
		return refusal("processes", fmt.Sprint(limits.GetProcesses()), fmt.Sprint(limit))
	}
	return nil
}

// RoomForLimits returns RESOURCE_EXHAUSTED unless a tenant's totals have room for one
// more sandbox. It asks for the use only if there is a total.
func RoomForLimits(tenant *v1.Tenant, limits *v1.Limits, use func(tenant string) v1.Amounts) error {
	for _, r := range resources {
		total, more := r.of(Totals(tenant.GetSpec().GetQuotas())), r.of(limits)
		if total == 0 || more == 0 {
			continue
		}
		if used := r.amount(use(tenant.GetMetadata().GetName())); used+more > total {
			return overQuota(tenant, r.name, "suspend or stop another of its sandboxes", r.format(more), r.format(total), r.format(used))
		}
	}
	return nil
}

// CheckTenantLimits checks a tenant's defaults, maxima and totals.
func CheckTenantLimits(spec *v1.TenantSpec, violations *apierr.Faults) {
	sandbox := &v1.ExecutableSpec{ExecutionType: v1.ExecutableSpec_SANDBOX}
	defaults, most := spec.GetDefaultLimits(), spec.GetMaxLimits()
	CheckLimits("spec.defaultLimits", defaults, sandbox, violations)
	CheckLimits("spec.maxLimits", most, sandbox, violations)
	CheckLimits("spec.quotas", Totals(spec.GetQuotas()), sandbox, violations)
	for _, r := range resources {
		if limit := r.of(most); limit > 0 && r.of(defaults) > limit {
			violations.Add("spec.defaultLimits."+r.name, "is %s, which is over the maximum of %s", *r.field(defaults), *r.field(most))
		}
	}
	if limit := most.GetProcesses(); limit > 0 && defaults.GetProcesses() > limit {
		violations.Add("spec.defaultLimits.processes", "is %d, which is over the maximum of %d", defaults.GetProcesses(), limit)
	}
}
