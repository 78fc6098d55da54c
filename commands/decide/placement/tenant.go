package placement

import (
	"cmp"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Find says where an actor can wake, if its tenant has room for that.
func Find(state Reads, actor *v1.Actor, forced bool) Verdict {
	verdict := findServing(state, actor, forced)
	if verdict.Eligible == 0 {
		return verdict
	}
	tenant := state.Tenant(actor.GetMetadata().GetTenant())
	if err := cmp.Or(CheckTenant(state, actor), rules.CheckMaxima(tenant, verdict.Limits)); err != nil {
		return Verdict{Refusal: apierr.From(err).GetMessage(), Final: true, Eligible: verdict.Eligible}
	}
	if err := cmp.Or(rules.AwakeQuota.Check(tenant, 1, state.AwakeActors), rules.RoomForLimits(tenant, verdict.Limits, state.LimitsInUse)); err != nil {
		return Verdict{Refusal: apierr.From(err).GetMessage(), AtQuota: true, Eligible: verdict.Eligible}
	}
	return verdict
}

// CheckTenant says why an actor's tenant lets it wake nowhere. The snapshot quota
// bites here, since a suspend must never be refused for it.
func CheckTenant(state Reads, actor *v1.Actor) error {
	name, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	tenant := state.Tenant(name)
	if err := rules.RequireReady(name, tenant); err != nil || status.GetUnsavedOn() != "" || status.GetHoldsSlot() {
		return err
	}
	return rules.RoomForSnapshots(state, tenant, 1)
}
