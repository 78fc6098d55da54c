package control

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// queueOf takes names whose first letter is the tenant, oldest first.
func queueOf(names string) (queue []waitingActor) {
	for i, name := range strings.Fields(names) {
		queue = append(queue, waitingActor{ref: kinds.Actor.Ref(name[:1], name), need: name[:1], since: time.Unix(int64(i), 0)})
	}
	return queue
}

func TestManyWaitingActorsTakeNoMoreThanHalfOfAnothersSlots(t *testing.T) {
	actorsOn := func(worker string) (actors []*v1.Actor) {
		for i := range 6 {
			status := &v1.ActorStatus{State: v1.Actor_RUNNING, Worker: worker}
			actors = append(actors, &v1.Actor{Metadata: &v1.Metadata{Tenant: "a", Name: fmt.Sprint(i)}, Status: status})
		}
		return actors
	}
	choices := map[string]placement.Result{"b": {Full: [][]string{{"w"}, {"w"}}}}
	var got string
	for _, victim := range victimsFor(actorsOn, queueOf("b1 b2 b3 b4 b5"), choices, map[string]int{}, time.Now()) {
		got += victim.GetMetadata().GetName()
	}
	if got != "012" {
		t.Fatalf("the victims are %q, want 012", got)
	}
}
