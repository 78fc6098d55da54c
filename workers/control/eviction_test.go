package control

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decide/placement"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestVictimsAreTakenOldestFirstHoweverLateAWorkerAnswers(t *testing.T) {
	idle := func(uid string, ms int) *v1.IdleActors_Entry {
		return &v1.IdleActors_Entry{Attempt: &v1.IngressCall_Attempt{Uid: uid}, Idle: durationpb.New(time.Duration(ms) * time.Millisecond)}
	}
	plan := evictionPlan{idle: map[string][]*v1.IdleActors_Entry{}}
	plan.addIdle("quick", []*v1.IdleActors_Entry{idle("a", 50), idle("c", 10)}, time.Millisecond)
	plan.addIdle("slow", []*v1.IdleActors_Entry{idle("b", 130), idle("d", 90)}, 100*time.Millisecond)

	var taken []string
	for range 5 {
		worker, victim := plan.take(placement.Result{Full: [][]string{{"slow", "quick"}}})
		taken = append(taken, worker+"/"+victim.GetAttempt().GetUid())
	}
	if want := []string{"quick/a", "slow/b", "quick/c", "slow/d", "/"}; !slices.Equal(taken, want) {
		t.Fatalf("took %v, want %v", taken, want)
	}
}
