package views_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func restored(status *v1.ActorStatus, event *v1.ActorRestored) (*v1.ActorStatus, error) {
	actor := &v1.Actor{Metadata: &v1.Metadata{UpdateTime: timestamppb.New(time.Unix(100_000, 0))}, Spec: &v1.ActorSpec{}, Status: status}
	_, _, err := views.Actors().Apply(actor, event)
	return actor.GetStatus(), err
}

func TestARestoreLeavesAnActorSuspendedAtItsLatestSnapshot(t *testing.T) {
	for _, state := range []v1.Actor_State{
		v1.Actor_RESUMING, v1.Actor_RUNNING, v1.Actor_PAUSING, v1.Actor_PAUSED, v1.Actor_SUSPENDING, v1.Actor_REVERTING,
		v1.Actor_CRASHED,
	} {
		got, err := restored(&v1.ActorStatus{
			State: state, Goal: v1.Actor_RUNNING, Worker: "w", HoldsSlot: true, UnsavedOn: "w",
			StrandedOn: []string{"v"}, LatestSnapshot: "s1", PendingSnapshot: "s2",
			Message: "the data directory is kept", Failure: v1.Error_ABORTED,
			CrashCause: v1.ActorCrashed_EXITED, Saving: &v1.Saving{NextTime: timestamppb.Now()},
		}, &v1.ActorRestored{})
		want := &v1.ActorStatus{State: v1.Actor_SUSPENDED, Goal: v1.Actor_SUSPENDED, LatestSnapshot: "s1"}
		if err != nil || !proto.Equal(got, want) {
			t.Errorf("%s became %v, with %v", state, got, err)
		}
	}
}

func TestARestoreNotesALossAndDoesNotBillTheTimeSinceTheBackup(t *testing.T) {
	woke := timestamppb.New(time.Unix(10, 0))
	usage := &v1.ActorUsage{AwakeSince: woke, CountTime: woke}
	got, err := restored(&v1.ActorStatus{State: v1.Actor_RUNNING, Worker: "w", HoldsSlot: true, Usage: usage},
		&v1.ActorRestored{DataLoss: "lost", LastHeartbeatTime: timestamppb.New(time.Unix(70, 0))})
	if err != nil || got.GetDataLoss() != "lost" || got.GetUsage().GetAwakeSeconds() != 60 {
		t.Errorf("got %v, with %v", got, err)
	}
}

func TestARestoreOnlyForgetsLostWorkersOfAnActorThatIsOnNone(t *testing.T) {
	got, err := restored(&v1.ActorStatus{State: v1.Actor_CRASHED, StrandedOn: []string{"w"}}, &v1.ActorRestored{})
	if err != nil || !proto.Equal(got, &v1.ActorStatus{State: v1.Actor_CRASHED}) {
		t.Errorf("got %v, with %v", got, err)
	}
}
