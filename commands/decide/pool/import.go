package pool

import (
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// importItems copies items from another Boskos server. It is safe to repeat, and its reply says if more are left for another
// call.
func importItems(p *plan, request *v1.ImportPoolRequest) error {
	if pool := p.pool(p.Ref.Name); pool == nil {
		p.record(p.Ref, &v1.PoolCreated{Spec: &v1.PoolSpec{Type: request.GetType()}, Configured: true})
	} else if pool.GetSpec().GetActors() != nil {
		return apierr.Precondition("%s is made of actors, so nothing can be imported into it", p.Ref)
	}
	more := false
	for _, record := range request.GetRecords() {
		ref, ours := kinds.Item.Ref(p.Ref.Tenant, record.GetName()), p.item(record.GetName())
		if p.full() || p.touched[ref] {
			more = true
			break
		}
		keep, err := p.keepsOwn(ours, record)
		if err != nil {
			return err
		}
		if !keep {
			p.replace(ours, record, request.GetType())
		}
	}
	p.Details = &v1.PoolReply{More: more}
	return p.requireInService()
}

// keepsOwn reports whether our item is kept in place of the imported one of the same name. No holder may lose its item to
// another.
func (p *plan) keepsOwn(ours *v1.Item, record *v1.ImportPoolRequest_Record) (bool, error) {
	status := ours.GetStatus()
	newer := !status.GetTouchTime().AsTime().Before(record.GetTouchTime().AsTime())
	switch {
	case ours == nil:
		return false, nil
	case ours.GetSpec().GetPool() != p.Ref.Name && !p.poolOf(ours).GetStatus().GetConfigured():
		return false, apierr.Precondition("%s is in pool %q, which the config does not define", kinds.RefOf(ours), ours.GetSpec().GetPool())
	case newer && status.Leased() && record.GetOwner() != "" && record.GetOwner() != status.GetOwner():
		return false, apierr.Precondition("%s is leased to %s here, and to %s in the file; end one of the leases",
			kinds.RefOf(ours), apierr.Quote(status.GetOwner()), apierr.Quote(record.GetOwner()))
	default:
		return newer && (status.Leased() || record.GetOwner() == "" && status.GetFence() > 0), nil
	}
}

func (p *plan) replace(ours *v1.Item, record *v1.ImportPoolRequest_Record, itemType string) {
	if ours.GetStatus().Leased() {
		p.returnParts(ours, false)
		p.change(ours, &v1.ItemReleased{Phase: record.GetPhase(), Time: p.now(), Cause: v1.ItemReleased_FORCED})
	}
	if ours != nil {
		p.change(ours, &v1.ItemDeleted{})
	}
	p.record(kinds.Item.Ref(p.Ref.Tenant, record.GetName()), &v1.ItemCreated{
		Spec: &v1.ItemSpec{Pool: p.Ref.Name}, Type: itemType, Phase: record.GetPhase(), Time: record.GetTouchTime(),
		Owner: record.GetOwner(), Fence: p.fence(), UserData: record.GetUserData(), ExpireTime: record.GetExpireTime(),
	})
}
