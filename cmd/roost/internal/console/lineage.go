package console

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	maxAncestors = 16
	maxTags      = 8
)

// lineage has one generation of forks. The page asks again for each that is opened.
func (c *Console) lineage(q query) (proto.Message, error) {
	lineage := &v1.Lineage{}
	var uid string
	err := c.read(q, kinds.Actor.Ref(q.tenant, q.name), func(s views.State) {
		actor := s.Actor(q.tenant, q.name)
		uid = actor.GetMetadata().GetUid()
		lineage.Actor, lineage.Ancestors = relative(s, actor), ancestors(s, actor)
		for _, snapshot := range s.SavedBy(uid, pageSize) {
			saved := &v1.Lineage_Saved{Snapshot: snapshot}
			for _, tag := range s.TagsOf(kinds.RefOf(snapshot), maxTags) {
				saved.Tags = append(saved.Tags, tag.GetMetadata().GetName())
			}
			lineage.Snapshots = append(lineage.Snapshots, saved)
		}
	})
	if err != nil {
		return nil, err
	}
	page, err := c.Store.ListOrdered(kinds.Actor, views.ForksOf(uid), q.paging())
	listed, err := listOf(kinds.Actor, page, err)
	if err != nil {
		return nil, err
	}
	forks, _ := listed.(*v1.ActorList)
	lineage.NextPageToken = page.NextToken
	return lineage, c.Store.Read(func(s views.State) {
		for _, fork := range forks.GetItems() {
			lineage.Forks = append(lineage.Forks, relative(s, fork))
		}
	})
}

func relative(s views.State, actor *v1.Actor) *v1.Lineage_Relative {
	metadata, status := actor.GetMetadata(), actor.GetStatus()
	return &v1.Lineage_Relative{
		Name: metadata.GetName(), State: status.GetState(), Origin: status.GetOrigin(), Forks: uint32(s.Count(kinds.Actor, views.ForksOf(metadata.GetUid()))),
	}
}

// ancestors end with the first that has been deleted.
func ancestors(s views.State, actor *v1.Actor) (line []*v1.Lineage_Relative) {
	for origin := actor.GetStatus().GetOrigin(); origin != nil && len(line) < maxAncestors; origin = actor.GetStatus().GetOrigin() {
		if actor = s.Actor(actor.GetMetadata().GetTenant(), origin.GetActor()); actor.GetMetadata().GetUid() != origin.GetActorUid() {
			return append(line, &v1.Lineage_Relative{Name: origin.GetActor()})
		}
		line = append(line, relative(s, actor))
	}
	return line
}
