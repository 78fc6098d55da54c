package cluster

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func rosterOfA() *roster {
	servers := []Server{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	return newRoster(Settings{ElectionTimeout: time.Second, Servers: servers, Own: servers[0]})
}

func heartbeatOf(server string, epoch uint64) *v1.PeerBeat {
	return &v1.PeerBeat{Status: &v1.ServerStatus{Name: server}, Epoch: epoch}
}

func TestWhomTheHeartbeatsShowAsLeader(t *testing.T) {
	r := rosterOfA()
	for _, step := range []struct {
		what      string
		heartbeat *v1.PeerBeat
		want      string
	}{
		{"a follower", heartbeatOf("c", 0), "none"},
		{"a first leader", heartbeatOf("b", 1), "b 1"},
		{"a follower beside it", heartbeatOf("c", 0), "b 1"},
		{"a later leader", heartbeatOf("c", 2), "c 2"},
		{"a deposed leader that does not know yet", heartbeatOf("b", 1), "c 2"},
		{"the leader's next term", heartbeatOf("c", 3), "c 3"},
		{"the leader as a follower", heartbeatOf("c", 0), "none"},
		{"the deposed leader again", heartbeatOf("b", 1), "none"},
	} {
		before := r.currentLeader()
		r.note(step.heartbeat)
		after, got := r.currentLeader(), "none"
		if after != nil {
			got = fmt.Sprint(after.server, " ", after.epoch)
		}
		if got != step.want {
			t.Errorf("after %s the leader is %s, want %s", step.what, got, step.want)
		}
		if before != nil && (before.ctx.Err() != nil) != (before != after) {
			t.Errorf("after %s the context of the leader before has the error %v", step.what, before.ctx.Err())
		}
	}
}

func TestASilentLeaderIsForgottenAndASilentOrRetiringServerIsNoCandidate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rosterOfA()
		r.note(heartbeatOf("b", 1))
		time.Sleep(time.Second)
		retiring := heartbeatOf("a", 0)
		retiring.Retiring = true
		r.note(retiring)
		r.note(heartbeatOf("c", 0))
		r.expireLeader()
		if r.currentLeader() == nil || r.countCandidates() != 2 {
			t.Errorf("within the timeout there are %d candidates: %v", r.countCandidates(), r.status())
		}
		time.Sleep(time.Millisecond)
		r.expireLeader()
		if r.currentLeader() != nil || r.countCandidates() != 1 || r.status().GetServers()[1].GetRole() != v1.ServerStatus_UNREACHABLE {
			t.Errorf("after the timeout there are %d candidates: %v", r.countCandidates(), r.status())
		}
	})
}
