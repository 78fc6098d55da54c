package rules

import (
	"cmp"
	"math"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/quantity"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Quota is one of a tenant's limits.
type Quota struct {
	field, advice string
	limit         func(*v1.Quotas) int
}

// The quotas that decisions enforce.
var (
	ActorQuota      = Quota{"actors", "delete an actor", func(q *v1.Quotas) int { return int(q.GetActors()) }}
	AwakeQuota      = Quota{"awakeActors", "suspend another of its actors", func(q *v1.Quotas) int { return int(q.GetAwakeActors()) }}
	ExecutableQuota = Quota{"executables", "stop an executable", func(q *v1.Quotas) int { return int(q.GetExecutables()) }}
	ItemQuota       = Quota{"items", "delete an item", func(q *v1.Quotas) int { return int(q.GetItems()) }}
	snapshotQuota   = Quota{"snapshotBytes", "delete actors or tags", func(q *v1.Quotas) int {
		limit, _ := quantity.Bytes(q.GetSnapshotBytes()) // it was checked when it was set
		return int(limit)
	}}
)

// Check returns RESOURCE_EXHAUSTED unless the tenant has room for so much more. It asks for the use only if there is a limit.
func (q Quota) Check(tenant *v1.Tenant, more int, use func(tenant string) int) error {
	limit := q.limit(tenant.GetSpec().GetQuotas())
	if limit == 0 || more <= 0 {
		return nil
	}
	if used := use(tenant.GetMetadata().GetName()); used+more > limit {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s has no room for %d more in its quota %s: the limit is %d and the use is %d; %s, or raise the quota",
			kinds.RefOf(tenant), more, q.field, limit, used, q.advice)
	}
	return nil
}

// Room is how much more the tenant may have.
func (q Quota) Room(tenant *v1.Tenant, use func(tenant string) int) int {
	if limit := q.limit(tenant.GetSpec().GetQuotas()); limit > 0 {
		return max(0, limit-use(tenant.GetMetadata().GetName()))
	}
	return math.MaxInt
}

// StorageReads is the state that RoomForSnapshots needs.
type StorageReads interface {
	Tenant(name string) *v1.Tenant
	SnapshotBytes(tenant string) int
	GuestSnapshotBytes(host string) int
}

// RoomForSnapshots checks the tenant's quota, and the storage units that it has or draws on.
func RoomForSnapshots(state StorageReads, tenant *v1.Tenant, more int) error {
	return cmp.Or(snapshotQuota.Check(tenant, more, state.SnapshotBytes), roomInUnits(state, tenant, more))
}

func roomInUnits(state StorageReads, owner *v1.Tenant, more int) error {
	if host := owner.GetStatus().GetApplied().GetHost(); host != "" {
		owner = state.Tenant(host)
	}
	name, limit := owner.GetMetadata().GetName(), int(owner.GetStatus().GetApplied().GetSnapshotBytes())
	if limit == 0 {
		return nil
	}
	if used := state.SnapshotBytes(name) + state.GuestSnapshotBytes(name); used+more > limit {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the storage units of %s have no room for more snapshots: the limit is %d bytes and the use is %d; delete actors or tags, or add units",
			kinds.RefOf(owner), limit, used)
	}
	return nil
}
