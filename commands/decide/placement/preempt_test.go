package placement

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestOnlyATenantOverItsShareIsPreempted(t *testing.T) {
	now := time.Unix(1000, 0)
	for _, c := range []struct {
		// A holder's first letter is its tenant, and the claimant's is z. Earlier ones have run for longer.
		holders  string
		ran      time.Duration
		promised int
		short    int64
		want     string
	}{
		{holders: "a1 a2", ran: minRunTime, want: "a1"},
		{holders: "a1 a2", ran: minRunTime / 2},
		{holders: "a1 a2", ran: timeSlice, promised: 1},
		{holders: "a1 a2 z1", ran: timeSlice},
		{holders: "a1 a2 a3 z1", ran: timeSlice, want: "a1"},
		{holders: "z1 z2 z3", ran: timeSlice},
		{holders: "a1 b1", ran: timeSlice},
		{holders: "a1 a2 b1 b2 b3", ran: timeSlice, want: "b1"},
		{holders: "a-held a2", ran: timeSlice, want: "a2"},
		{holders: "a-held a-starting", ran: timeSlice, want: "a-held"},
		{holders: "a1", ran: timeSlice / 2},
		{holders: "a1", ran: timeSlice, want: "a1"},
		{holders: "z1", ran: timeSlice},
		{holders: "a1 a-large", ran: timeSlice, short: 100, want: "a-large"},
		{holders: "a1 a-large", ran: timeSlice, short: 101},
	} {
		var holders []*v1.Actor
		for i, name := range strings.Fields(c.holders) {
			status := &v1.ActorStatus{State: v1.Actor_RUNNING, Worker: "w", StartTime: timestamppb.New(now.Add(time.Duration(i) - c.ran))}
			switch name[1:] {
			case "-held":
				status.Holds = []*v1.Hold{{}}
			case "-starting":
				status.State = v1.Actor_RESUMING
			case "-large":
				status.Reserved = &v1.Resources{MemoryBytes: 100}
			}
			holders = append(holders, &v1.Actor{Metadata: &v1.Metadata{Tenant: name[:1], Name: name}, Status: status})
		}
		claim := Preemption{Tenant: "z", Promised: c.promised}
		if c.short > 0 {
			claim.Short = map[string]*v1.Resources{"w": {MemoryBytes: c.short}}
		}
		if got := claim.Victim(holders, now).GetMetadata().GetName(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
