package console

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (c *Console) viewer(q query) (proto.Message, error) {
	return &v1.ConsoleViewer{
		Principal: q.caller.Principal(), Tenant: q.caller.Tenant(), WatchKeepalive: durationpb.New(c.WatchKeepalive),
		MayWrite: q.caller.MaySend(q.caller.Tenant(), kinds.Actor, subjects.Resume) == nil, Position: c.Store.Head().Position,
	}, nil
}

// census reads only counters.
func (c *Console) census(q query) (proto.Message, error) {
	census := &v1.Census{}
	err := c.read(q, q.all(), func(s views.State) {
		if q.tenant == "" {
			census.WaitingActors = uint32(s.QueueLength())
		}
	})
	if err != nil {
		return nil, err
	}
	var counters []projections.Counter
	var states []string
	for _, kind := range kinds.All() {
		for _, state := range kind.States() {
			mark := views.InState(state)
			if q.tenant != "" && (!kind.Global() || !q.caller.IsAdmin()) {
				mark = views.InStateOf(q.tenant, state)
			}
			counters, states = append(counters, projections.Counter{Kind: kind, Key: mark}), append(states, state)
		}
	}
	counts, err := c.Store.Counts(counters)
	for i, count := range counts {
		if count > 0 {
			census.Counts = append(census.Counts, &v1.Census_Count{Kind: string(counters[i].Kind), State: states[i], Count: uint32(count)})
		}
	}
	return census, err
}

func (c *Console) activity(q query) (proto.Message, error) {
	span := 15 * time.Minute
	if given := q.parameters.GetSpan(); given != nil {
		span = given.AsDuration()
	}
	if span <= 0 || span > projections.MaxActivitySpan {
		return nil, apierr.Invalid("span", "must be more than 0 and at most %s", projections.MaxActivitySpan)
	}
	if err := c.read(q, q.all(), nil); err != nil {
		return nil, err
	}
	return c.Store.Activity(q.tenant, c.Store.Now(), span)
}

// operations goes by a tenant's uid, so those of an earlier tenant of its name are left out.
func (c *Console) operations(q query) (proto.Message, error) {
	var uid string
	if err := c.read(q, kinds.Tenant.Ref("", q.tenant), func(s views.State) { uid = s.Tenant(q.tenant).GetMetadata().GetUid() }); err != nil {
		return nil, err
	}
	page, err := c.Store.ListOrdered(kinds.Operation, views.OperationsOf(uid), q.paging())
	return listOf(kinds.Operation, page, err)
}

func (c *Console) workers(q query) (proto.Message, error) {
	list := &v1.WorkerUseList{}
	return list, c.read(q, kinds.Worker.Ref("", ""), func(s views.State) {
		for _, worker := range s.Workers() {
			name := worker.GetMetadata().GetName()
			list.Items = append(list.Items, &v1.WorkerUse{Worker: worker, UsedSlots: uint32(s.UsedSlots(name)), FreeingSlots: uint32(s.FreeingSlots(name)), Reserved: s.Reserved(name)})
		}
	})
}

func (c *Console) actorsOnWorker(q query) (proto.Message, error) {
	if err := c.read(q, kinds.Worker.Ref("", q.name), nil); err != nil {
		return nil, err
	}
	page, err := c.Store.ListIndexed(kinds.Actor, views.ActorsOnKey(q.name), q.paging())
	return listOf(kinds.Actor, page, err)
}
