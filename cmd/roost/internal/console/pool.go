package console

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const maxHolders = 100

func (c *Console) poolUse(q query) (proto.Message, error) {
	use, ref := &v1.PoolUse{}, kinds.Pool.Ref(q.tenant, q.name)
	err := c.read(q, ref, func(s views.State) {
		use.StaticItems, use.DynamicItems = uint32(s.CountItems(ref, views.StaticItems)), uint32(s.CountItems(ref, views.DynamicItems))
		for _, phase := range slices.Sorted(maps.Keys(s.Phases(ref))) {
			use.Held = append(use.Held, s.HeldItems(ref, phase, maxHolders-len(use.GetHeld()))...)
		}
	})
	if err != nil {
		return nil, err
	}
	var survey v1.PoolReply
	err = c.Sender.Call(q.Context(), ref, subjects.Survey, &v1.SurveyPoolRequest{Name: ref.Name}, &survey)
	use.Queue, use.QueueLength = survey.GetWaiters(), survey.GetQueue().GetLength()
	return use, err
}

func (c *Console) poolItems(q query) (proto.Message, error) {
	ref, group := kinds.Pool.Ref(q.tenant, q.name), views.ItemGroup(q.PathValue("group"))
	if group != views.StaticItems && group != views.DynamicItems {
		return nil, apierr.Invalid("group", "must be %s or %s", views.StaticItems, views.DynamicItems)
	}
	if err := c.read(q, ref, nil); err != nil {
		return nil, err
	}
	page, err := c.Store.ListIndexed(kinds.Item, group.In(ref), q.paging())
	return listOf(kinds.Item, page, err)
}
