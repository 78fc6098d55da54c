package control

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// swapActors deletes an item's actor and starts the clone that its job names. Either may be absent. A new name,
// unlike a revert in place, leaves the last holder an address that leads nowhere.
func (p Pools) swapActors(ctx context.Context, item *v1.Item) error {
	tenant, job := item.GetMetadata().GetTenant(), item.GetStatus().GetChore()
	send := func(verb subjects.Verb, request proto.Message) error {
		return p.Sender.Send(ctx, tenant, kinds.Actor, verb, request)
	}
	wait := func() *durationpb.Duration {
		return durationpb.New(max(time.Millisecond, job.GetDeadline().AsTime().Sub(p.Store.Now())))
	}
	if old := item.GetStatus().GetActor(); old != "" {
		if err := unlessGone(send(subjects.Delete, &v1.DeleteActorRequest{Name: old, Force: true, Wait: wait()})); err != nil {
			return err
		}
	}
	if job.GetActor() == "" {
		return nil
	}
	create, err := p.cloneFor(item)
	if err == nil {
		err = send(subjects.Create, create)
	}
	if err != nil && apierr.Code(err) != v1.Error_ALREADY_EXISTS {
		return err
	}
	return send(subjects.Resume, &v1.ResumeActorRequest{Name: job.GetActor(), Wait: wait()})
}

func (p Pools) cloneFor(item *v1.Item) (create *v1.CreateActorRequest, missing error) {
	tenant := item.GetMetadata().GetTenant()
	err := p.Store.Read(func(s views.State) {
		pool := s.Pool(tenant, item.GetSpec().GetPool())
		source := pool.GetSpec().GetActors().GetTag()
		ref := kinds.Tag.Ref(cmp.Or(source.GetTenant(), tenant), source.GetName())
		snapshot := s.Snapshot(ref.Tenant, s.Tag(ref.Tenant, ref.Name).GetSpec().GetSnapshot())
		if snapshot == nil {
			missing = ref.NotFound()
			return
		}
		owner, template := (&v1.ActorSpec{Template: snapshot.GetSpec().GetTemplate()}).TemplateIn(ref.Tenant)
		if owner != tenant {
			template = owner + "/" + template
		}
		create = &v1.CreateActorRequest{
			Metadata: &v1.Metadata{
				Name:        item.GetStatus().GetChore().GetActor(),
				Labels:      pool.OwnLabels(),
				Annotations: map[string]string{v1.PoolLabel: item.GetSpec().GetPool()},
			},
			Spec: &v1.ActorSpec{Template: template, SourceTag: source},
		}
	})
	return create, cmp.Or(err, missing)
}
