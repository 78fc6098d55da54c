package views

import (
	"strings"
	"testing"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestEveryEventOfAnActorHasATransition(t *testing.T) {
	for event := range kinds.Events() {
		_, listed := actorTransitions[event]
		if wanted := strings.HasPrefix(string(event), "Actor") && event != "ActorCreated"; listed != wanted {
			t.Errorf("%s: has a row %v, should have one %v", event, listed, wanted)
		}
	}
}

func TestNothingLeadsOutOfDeleting(t *testing.T) {
	for event, transition := range actorTransitions {
		actor := &v1.Actor{Metadata: &v1.Metadata{}, Spec: &v1.ActorSpec{}, Status: &v1.ActorStatus{State: deleting}}
		result := updateActor(actor, kinds.Events()[event].Message.New().Interface())
		if state := actor.GetStatus().GetState(); state != deleting || result != illegal && transition.to != unchanged {
			t.Errorf("%s left the actor %s", event, state)
		}
	}
}
