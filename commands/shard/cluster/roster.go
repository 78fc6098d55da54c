package cluster

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/shard"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// roster is what the heartbeats say of all servers, this one included. It may be out of date, so it only
// tells whom to send a request to. It never proves that a server leads.
type roster struct {
	settings Settings
	// opened is closed once a leader has said that the cluster is open.
	opened chan struct{}

	mu      sync.Mutex
	servers map[string]lastHeartbeat
	// leader is nil while there is none, and newLeader is closed and replaced whenever there is a new one.
	leader    *leader
	newLeader chan struct{}
	// These are from the last heartbeat of a leader, and outlast its term.
	epoch, position uint64
	leaderHeardAt   time.Time
}

type lastHeartbeat struct {
	status   *v1.ServerStatus
	retiring bool
	// at has the monotonic reading, which the status lacks, so a jump of the wall clock makes no server look silent.
	at time.Time
}

// leader is one server's term, as its heartbeats show it.
type leader struct {
	server string
	epoch  uint64
	// ctx ends once the term is over, or the server has gone silent.
	ctx context.Context
	end context.CancelFunc
}

func newRoster(settings Settings) *roster {
	return &roster{settings: settings, opened: make(chan struct{}), newLeader: make(chan struct{}), servers: map[string]lastHeartbeat{}}
}

func (r *roster) note(heartbeat *v1.PeerBeat) {
	status, epoch := heartbeat.GetStatus(), heartbeat.GetEpoch()
	status.HeardTime = timestamppb.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[status.GetName()] = lastHeartbeat{status: status, retiring: heartbeat.GetRetiring(), at: time.Now()}
	if known := r.leader; known != nil {
		replaced := epoch > known.epoch
		resigned := status.GetName() == known.server && epoch != known.epoch
		if replaced || resigned {
			r.forgetLeader()
		}
	}
	if epoch == 0 || epoch < r.epoch {
		return // the sender is a follower, or a deposed leader
	}
	r.epoch, r.position, r.leaderHeardAt = epoch, status.GetPosition(), time.Now()
	if r.leader == nil {
		r.leader = &leader{server: status.GetName(), epoch: epoch}
		r.leader.ctx, r.leader.end = context.WithCancel(context.Background())
		close(r.newLeader)
		r.newLeader = make(chan struct{})
	}
	if heartbeat.GetOpened() && !r.isOpen() {
		close(r.opened)
	}
}

func (r *roster) isOpen() bool { return waits.IsClosed(r.opened) }

// forgetLeader needs r.mu.
func (r *roster) forgetLeader() {
	r.leader.end()
	r.leader = nil
}

// expireLeader forgets another server as the leader once it has been silent for so long that NATS may replace it.
func (r *roster) expireLeader() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader != nil && r.leader.server != r.settings.Own.Name && r.isSilent(r.leaderHeardAt) {
		r.forgetLeader()
	}
}

func (r *roster) isSilent(heardAt time.Time) bool {
	return time.Since(heardAt) > r.settings.ElectionTimeout
}

// currentLeader returns nil while there is none.
func (r *roster) currentLeader() *leader {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leader
}

// awaitLeader waits until there is a leader whose epoch is beyond after, or ctx ends.
func (r *roster) awaitLeader(ctx context.Context, after uint64) (*leader, error) {
	for {
		r.mu.Lock()
		current, changed := r.leader, r.newLeader
		r.mu.Unlock()
		if current != nil && current.epoch > after {
			return current, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, shard.ErrNoLeader
		}
	}
}

// awaitForwardingTarget is awaitLeader for the forwarder.
func (r *roster) awaitForwardingTarget(ctx context.Context, after uint64) (commands.LeaderTerm, error) {
	current, err := r.awaitLeader(ctx, after)
	if err != nil {
		return commands.LeaderTerm{}, err
	}
	return commands.LeaderTerm{Server: current.server, Epoch: current.epoch, Over: current.ctx.Done()}, nil
}

// countCandidates counts the servers that could be the next leader.
func (r *roster) countCandidates() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, server := range r.servers {
		if !server.retiring && !r.isSilent(server.at) {
			count++
		}
	}
	return count
}

// lagOf is how far a position is behind the leader's.
func (r *roster) lagOf(position uint64) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position - min(r.position, position)
}

func (r *roster) leaderSilence() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.leaderHeardAt)
}

func (r *roster) status() *v1.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := &v1.Status{Server: r.settings.Own.Name}
	if r.leader != nil {
		status.Writer, status.Epoch = r.leader.server, r.leader.epoch
	}
	for _, server := range r.settings.Servers {
		last, listed := r.servers[server.Name], &v1.ServerStatus{Name: server.Name}
		proto.Merge(listed, last.status)
		switch {
		case r.isSilent(last.at):
			listed.Role = v1.ServerStatus_UNREACHABLE
		case server.Name == status.GetWriter():
			listed.Role = v1.ServerStatus_WRITER
		default:
			listed.Role = v1.ServerStatus_FOLLOWER
		}
		status.Servers = append(status.Servers, listed)
	}
	return status
}
