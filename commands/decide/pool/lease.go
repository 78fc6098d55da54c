package pool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const defaultLeaseTTL = 30 * time.Minute

// fence is the fencing token of a new lease. It is above the position of every earlier event, so it rises even if an item is
// deleted and created again.
func (p *plan) fence() uint64 { return p.Position + 1 }

// lease completes the event with what every lease has.
func (p *plan) lease(item *v1.Item, leased *v1.ItemLeased) {
	leased.Fence, leased.Time = p.fence(), p.now()
	if actor := item.GetStatus().GetActor(); actor != "" && leased.GetChore() == nil {
		leased.Address = cmp.Or(p.policy.RouterScheme, "http") + "://" + actor + "." + p.Ref.Tenant + "." + p.policy.RouterDomain
	}
	p.change(item, leased)
}

// leaseWithParts leases an item with a time to live, together with the items that it is built from.
func (p *plan) leaseWithParts(item *v1.Item, t terms) {
	dest := cmp.Or(t.GetDest(), v1.PhaseBusy)
	ttl := cmp.Or(t.GetTtl(), p.poolOf(item).GetSpec().GetLeaseTtl(), durationpb.New(defaultLeaseTTL))
	p.lease(item, &v1.ItemLeased{Owner: t.GetOwner(), Phase: dest, Ttl: ttl})
	for _, part := range p.partsOf(item) {
		if !part.GetStatus().Leased() {
			p.lease(part, &v1.ItemLeased{Owner: t.GetOwner(), Phase: dest, Parent: item.GetMetadata().GetName()})
		}
	}
}

// holder is how a caller shows that a lease is its own.
type holder interface {
	GetOwner() string
	GetFence() uint64
}

func checkHolder(h holder, violations *apierr.Faults) {
	if h.GetOwner() == "" && h.GetFence() == 0 {
		violations.Add("fence", "is required, unless owner is given")
	}
	checkText("owner", h.GetOwner(), violations)
}

func requireHeld(item *v1.Item, h holder) error {
	var why string
	status := item.GetStatus()
	switch {
	case !status.Leased():
		why = "is not leased; the lease was released, or ran out"
	case status.GetChore() != nil || h.GetOwner() != "" && h.GetOwner() != status.GetOwner():
		why = "is leased to " + apierr.Quote(status.GetOwner())
	case h.GetFence() != 0 && h.GetFence() != status.GetFence():
		why = fmt.Sprintf("is leased with fence %d, not %d", status.GetFence(), h.GetFence())
	default:
		return nil
	}
	return apierr.Because(v1.Error_NOT_THE_HOLDER, status.GetOwner(), apierr.New(v1.Error_ABORTED, "%s %s", kinds.RefOf(item), why))
}

func validateRenew(request *v1.RenewItemRequest, violations *apierr.Faults) {
	checkHolder(request, violations)
	checkText("phase", request.GetPhase(), violations)
	checkLimit("ttl", request.GetTtl(), violations)
}

func renew(p *plan, item *v1.Item, request *v1.RenewItemRequest) error {
	if err := requireHeld(item, request); err != nil {
		return err
	}
	if phase := item.GetStatus().GetPhase(); request.GetPhase() != "" && request.GetPhase() != phase {
		return apierr.Because(
			v1.Error_OTHER_PHASE,
			phase,
			apierr.Precondition("%s is %s, not %s", p.Ref, apierr.Quote(phase), apierr.Quote(request.GetPhase())),
		)
	}
	if err := p.changeUserData(item, request.GetUserData()); err != nil {
		return err
	}
	p.change(item, &v1.ItemRenewed{Time: p.now(), Ttl: request.GetTtl()})
	return nil
}

// changeUserData logs only what differs, since some clients send all of it with each heartbeat.
func (p *plan) changeUserData(item *v1.Item, given map[string]string) error {
	current, changes := item.GetStatus().GetUserData(), maps.Clone(given)
	maps.DeleteFunc(changes, func(key, value string) bool { return current[key] == value })
	if len(changes) == 0 {
		return nil
	}
	leased := func(part *v1.Item) bool { return part.GetStatus().Leased() }
	if _, changed := changes[partsKey]; changed && slices.ContainsFunc(p.partsOf(item), leased) {
		return apierr.Invalid(codec.KeyPath("userData", partsKey),
			"cannot be changed, since it names the items that are leased with this one")
	}
	if err := CheckUserData(views.MergeUserData(current, changes)); err != nil {
		return apierr.Invalid("userData", "%v", err)
	}
	p.change(item, &v1.ItemUserDataChanged{UserData: changes})
	return nil
}

func validateRelease(request *v1.ReleaseItemRequest, violations *apierr.Faults) {
	if !request.GetForce() {
		checkHolder(request, violations)
	}
	checkText("dest", request.GetDest(), violations)
}

func release(p *plan, item *v1.Item, request *v1.ReleaseItemRequest) error {
	cause, status := v1.ItemReleased_CAUSE_UNSPECIFIED, item.GetStatus()
	switch err := requireHeld(item, request); {
	case request.GetForce() && status.GetChore() != nil:
		return apierr.Precondition("Roost is working on %s; to end that, stop executable %q", p.Ref, status.GetChore().GetExecutable())
	case request.GetForce() && status.Leased():
		cause = v1.ItemReleased_FORCED
	case err != nil:
		return err
	}
	p.endLeaseWithParts(item, request.GetDest(), cause)
	return nil
}

// endLeaseWithParts ends the lease of an item, and those of its parts. An empty dest means the pool's release phase.
func (p *plan) endLeaseWithParts(item *v1.Item, dest string, cause v1.ItemReleased_Cause) {
	pool := p.poolOf(item)
	dest = cmp.Or(dest, releasePhase(pool))
	switch used := pool.GetSpec().GetActors() != nil && item.GetStatus().GetChore() == nil; {
	case used && beingRemoved(dest):
		dest = v1.PhaseToBeDeleted // its actor has to go first
	case used:
		dest = v1.PhaseDirty
	case dest == v1.PhaseFree && pool.GetSpec().GetBuilder() != nil &&
		item.GetStatus().GetChore() == nil && len(p.partsOf(item)) < len(listedParts(item)):
		dest = v1.PhaseDirty // it has lost a part, which someone else may lease, so it must be built again
	}
	p.returnParts(item, p.deletedAtRelease(item) || dest == v1.PhaseDirty && pool.GetSpec().GetBuilder() != nil)
	p.endLease(item, dest, cause)
}

func (p *plan) deletedAtRelease(item *v1.Item) bool {
	return !item.GetStatus().GetDynamic() && (item.GetStatus().GetLeaving() || deleting(p.poolOf(item)))
}

func (p *plan) endLease(item *v1.Item, dest string, cause v1.ItemReleased_Cause) {
	status, spec := item.GetStatus(), p.poolOf(item).GetSpec()
	released := &v1.ItemReleased{Phase: dest, Time: p.now(), ExpireTime: status.GetExpireTime(), Cause: cause}
	switch {
	case cause != v1.ItemReleased_CAUSE_UNSPECIFIED:
	case spec.GetLifespan() != nil:
		released.ExpireTime = timestamppb.New(p.Time.Add(spec.GetLifespan().AsDuration()))
	case !status.GetDynamic():
		released.ExpireTime = nil
	}
	if status.GetDynamic() && status.GetLeaving() && !beingRemoved(dest) {
		released.Phase = v1.PhaseToBeDeleted
	}
	p.change(item, released)
	if p.deletedAtRelease(item) {
		p.change(item, &v1.ItemDeleted{})
	}
}

// leaseDeadline is when a lease will have had no heartbeat for limit. No heartbeat can arrive during an outage, so after one the
// holder gets limit again, or the grace period if that is shorter.
func (p *plan) leaseDeadline(item *v1.Item, limit time.Duration) time.Time {
	due := item.GetStatus().GetTouchTime().AsTime().Add(limit)
	if graced := p.UpSince.Add(min(limit, p.policy.Grace)); limit > 0 && graced.After(due) {
		return graced
	}
	return due
}

// reap ends the leases of one phase that have had no heartbeat for limit, and returns their owners by item.
func (p *plan) reap(phase string, limit time.Duration, dest string) map[string]string {
	owners := map[string]string{}
	for item := range p.ordered(views.Held(phase)) {
		if !p.reached(p.leaseDeadline(item, limit)) {
			break
		}
		owners[item.GetMetadata().GetName()] = item.GetStatus().GetOwner()
		p.endLeaseWithParts(item, dest, v1.ItemReleased_REAPED)
	}
	return owners
}

func validateReset(request *v1.ResetPoolRequest, violations *apierr.Faults) {
	if request.GetExpire() == nil {
		violations.Add("expire", "is required; 0s ends every lease in the phase")
	}
	checkText("phase", request.GetPhase(), violations)
	checkText("dest", request.GetDest(), violations)
}

func reset(p *plan, _ *v1.Pool, request *v1.ResetPoolRequest) error {
	reaped := p.reap(cmp.Or(request.GetPhase(), v1.PhaseBusy), request.GetExpire().AsDuration(), request.GetDest())
	p.Details = &v1.PoolReply{Reaped: reaped, More: p.full()}
	return nil
}
