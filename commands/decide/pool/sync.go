package pool

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// syncPool moves a pool towards the Boskos config. It is safe to repeat, and its reply says if more is left for another
// call.
func syncPool(p *plan, request *v1.SyncPoolRequest) error {
	pool, spec := p.pool(p.Ref.Name), request.GetSpec()
	status, metadata := pool.GetStatus(), pool.GetMetadata()
	digest := cmp.Or(request.GetImportDigest(), status.GetImportDigest())
	switch {
	case spec == nil:
		if status.GetConfigured() && (!deleting(pool) || status.GetConfigError() != "") {
			p.record(p.Ref, &v1.PoolDeleteRequested{Configured: true})
		}
		return nil
	case pool == nil:
		p.record(p.Ref, &v1.PoolCreated{Spec: spec, Configured: true, ImportDigest: digest})
	case pool.GetSpec().GetActors() != nil:
		return apierr.Precondition("%s is made of actors, so the config cannot define it", p.Ref)
	case !proto.Equal(spec, pool.GetSpec()) || !status.GetConfigured() || deleting(pool) || digest != status.GetImportDigest():
		p.record(p.Ref, &v1.PoolUpdated{
			Labels:       metadata.GetLabels(),
			Annotations:  metadata.GetAnnotations(),
			Spec:         spec,
			Configured:   true,
			ImportDigest: digest,
		})
	case status.GetConfigError() != "":
		p.record(p.Ref, &v1.PoolConfigChecked{})
	}
	for _, listed := range request.GetListed() {
		if !p.full() {
			p.list(spec, listed)
		}
	}
	for _, name := range request.GetUnlisted() {
		if !p.full() {
			p.unlist(spec, p.item(name))
		}
	}
	// An item that was touched as another's part has been skipped, so any touched item calls for another pass.
	p.Details = &v1.PoolReply{More: len(p.touched) > 0 || p.full()}
	return p.requireInService()
}

// list creates an item that the config names. If the item is leased in another pool, it moves once that lease has ended.
func (p *plan) list(spec *v1.PoolSpec, listed *v1.SyncPoolRequest_Listed) {
	ref, item := kinds.Item.Ref(p.Ref.Tenant, listed.GetName()), p.item(listed.GetName())
	switch status := item.GetStatus(); {
	case p.touched[ref]:
		return
	case item == nil:
	case item.GetSpec().GetPool() == p.Ref.Name:
		if status.GetDynamic() || status.GetLeaving() {
			p.change(item, &v1.ItemReclassified{})
		}
		return
	case status.Leased():
		if status.GetDynamic() || !status.GetLeaving() {
			p.change(item, &v1.ItemReclassified{Leaving: true})
		}
		return
	default:
		p.erase(item)
	}
	p.record(ref, &v1.ItemCreated{
		Spec: &v1.ItemSpec{Pool: p.Ref.Name}, Type: cmp.Or(spec.GetType(), p.Ref.Name),
		Phase: cmp.Or(listed.GetInitialPhase(), initialPhase(spec)), Time: p.now(),
	})
}

// unlist is for an item that the config names no more. A dynamic pool adopts it, and any other pool deletes it.
func (p *plan) unlist(spec *v1.PoolSpec, item *v1.Item) {
	switch {
	case item.GetSpec().GetPool() != p.Ref.Name || item.GetStatus().GetDynamic() || p.touched[kinds.RefOf(item)]:
	case spec.GetMaxCount() > 0:
		p.change(item, &v1.ItemReclassified{Dynamic: true})
	default:
		p.deleteWhenFree(item)
	}
}

func reportConfig(p *plan, pool *v1.Pool, request *v1.ReportPoolRequest) error {
	if request.GetConfigError() != pool.GetStatus().GetConfigError() {
		p.record(p.Ref, &v1.PoolConfigChecked{Error: request.GetConfigError()})
	}
	return nil
}
