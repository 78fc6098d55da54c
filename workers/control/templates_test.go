package control

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestAPreparationStepThatIsDueIsAskedForAgain(t *testing.T) {
	const allowed = 10 * time.Minute
	now := time.Now()
	running := &v1.Actor{Status: &v1.ActorStatus{State: v1.Actor_RUNNING, StartTime: timestamppb.New(now.Add(-time.Second))}}
	for name, c := range map[string]struct {
		actor        *v1.Actor
		warmUp, want time.Duration
	}{
		"a retry is due":            {nil, time.Minute, preparationRecheck},
		"it is starting":            {&v1.Actor{Status: &v1.ActorStatus{State: v1.Actor_RESUMING}}, time.Minute, allowed},
		"it is warming up":          {running, time.Minute, time.Minute - time.Second},
		"it has just become warm":   {running, time.Second, preparationRecheck},
		"it would be warm too late": {running, time.Hour, allowed},
	} {
		if got := nextPreparationCheck(now, now.Add(allowed), c.actor, c.warmUp).Sub(now); got != c.want {
			t.Errorf("%s: the next check is in %s, want %s", name, got, c.want)
		}
	}
}
