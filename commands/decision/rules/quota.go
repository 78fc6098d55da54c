package rules

import (
	"math"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// Quota is one field of a tenant's spec.quotas, with its default.
type Quota struct {
	// field is the name in spec.quotas. advice tells a caller who is refused how to make room.
	field, advice string
	given         func(*v1.Quotas) int
	// untrusted is the default for a tenant that is not trusted. 0 means no limit.
	untrusted int
}

func count(field func(*v1.Quotas) uint32) func(*v1.Quotas) int {
	return func(q *v1.Quotas) int { return int(field(q)) }
}

func size(field func(*v1.Quotas) string) func(*v1.Quotas) int {
	return func(q *v1.Quotas) int {
		bytes, _ := quantity.Bytes(field(q)) // it was validated when it was set
		return int(bytes)
	}
}

// The quotas that decisions enforce.
var (
	ActorQuota         = Quota{"actors", "delete an actor", count((*v1.Quotas).GetActors), 2_000_000}
	AwakeQuota         = Quota{"awakeActors", "suspend another of its actors", count((*v1.Quotas).GetAwakeActors), 0}
	ExecutableQuota    = Quota{"executables", "stop an executable", count((*v1.Quotas).GetExecutables), 10_000}
	ItemQuota          = Quota{"items", "delete an item", count((*v1.Quotas).GetItems), 1_000_000}
	LogQuota           = Quota{"logBytes", "delete executables that have ended", size((*v1.Quotas).GetLogBytes), 10 << 30}
	BundleQuota        = Quota{"bundles", "delete a template, or let an unused upload expire", count((*v1.Quotas).GetBundles), 10_000}
	SnapshotCountQuota = Quota{"snapshots", "delete snapshots, actors or tags", count((*v1.Quotas).GetSnapshots), 10_000_000}
	SessionQuota       = Quota{"consoleSessions", "sign out of one, or try again in a minute", count((*v1.Quotas).GetConsoleSessions), 1000}
	operationQuota     = Quota{"operations", "", count((*v1.Quotas).GetOperations), 10_000}
	snapshotQuota      = Quota{"snapshotBytes", "delete snapshots, actors or tags", size((*v1.Quotas).GetSnapshotBytes), 1 << 40}
)

// ObjectQuotas count all of a tenant's objects of a kind, and refuse only a create.
var ObjectQuotas = map[kinds.Kind]Quota{
	kinds.Template:    {"templates", "delete a template", count((*v1.Quotas).GetTemplates), 5000},
	kinds.Tag:         {"tags", "delete a tag", count((*v1.Quotas).GetTags), 10_000},
	kinds.Secret:      {"secrets", "delete a secret", count((*v1.Quotas).GetSecrets), 2000},
	kinds.ReplicaSet:  {"replicaSets", "delete a replica set", count((*v1.Quotas).GetReplicaSets), 1000},
	kinds.Pool:        {"pools", "delete a pool", count((*v1.Quotas).GetPools), 1000},
	kinds.Application: {"applications", "delete an application", count((*v1.Quotas).GetApplications), 1000},
	kinds.Executable:  {"keptExecutables", "delete executables that have ended", count((*v1.Quotas).GetKeptExecutables), 100_000},
}

// limit returns the tenant's limit, or 0 if it has none.
func (q Quota) limit(tenant *v1.Tenant) int {
	if given := q.given(tenant.GetSpec().GetQuotas()); given > 0 || tenant.GetSpec().GetTrusted() {
		return given
	}
	return q.untrusted
}

// Check returns RESOURCE_EXHAUSTED unless the tenant has room for more. It calls use only if there is a limit.
func (q Quota) Check(tenant *v1.Tenant, more int, use func(tenant string) int) error {
	limit := q.limit(tenant)
	if limit == 0 || more <= 0 {
		return nil
	}
	if used := use(tenant.GetMetadata().GetName()); used+more > limit {
		return overQuota(tenant, q.field, q.advice, more, limit, used)
	}
	return nil
}

func overQuota[T int | string](tenant *v1.Tenant, field, advice string, more, limit, used T) error {
	return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
		"%s has no room for %v more in its quota %s: the limit is %v and the use is %v; %s, or have the admin raise the quota",
		kinds.RefOf(tenant), more, field, limit, used, advice)
}

// Room is how much more the tenant may have.
func (q Quota) Room(tenant *v1.Tenant, use func(tenant string) int) int {
	if limit := q.limit(tenant); limit > 0 {
		return max(0, limit-use(tenant.GetMetadata().GetName()))
	}
	return math.MaxInt
}

// IsSet reports whether the admin has given the tenant this quota, in place of the default.
func (q Quota) IsSet(tenant *v1.Tenant) bool { return q.given(tenant.GetSpec().GetQuotas()) > 0 }
