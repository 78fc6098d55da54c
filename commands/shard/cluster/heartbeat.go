package cluster

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

func (m *Member) heartbeatInterval() time.Duration { return m.config.ElectionTimeout / 10 }

// sendHeartbeats runs until ctx ends. Between two heartbeats it looks for servers that have gone silent.
func (m *Member) sendHeartbeats(ctx context.Context) {
	roles := map[string]v1.ServerStatus_Role{}
	for {
		m.sendHeartbeat()
		if waits.Sleep(ctx, m.heartbeatInterval()) != nil {
			return
		}
		m.roster.expireLeader()
		m.logRoleChanges(roles)
	}
}

// logRoleChanges compares the other servers' roles with the last ones, which it updates.
func (m *Member) logRoleChanges(last map[string]v1.ServerStatus_Role) {
	for _, server := range m.Status().GetServers() {
		name, role := server.GetName(), server.GetRole()
		if role != last[name] && name != m.config.Own.Name && server.GetHeardTime() != nil {
			m.config.Logger.Info("another server's role has changed", zap.String("server", name), zap.Stringer("role", role))
		}
		last[name] = role
	}
}

// sendHeartbeat ignores a failure, since the next heartbeat says the same.
func (m *Member) sendHeartbeat() {
	m.sending.Lock()
	defer m.sending.Unlock()
	heartbeat := m.newHeartbeat()
	if wire, err := proto.Marshal(heartbeat); err == nil {
		_ = m.config.Conn.Publish(heartbeatSubject, wire)
	}
	if heartbeat.GetEpoch() != 0 {
		m.publishCommit(m.config.Store.Head().Sequence, nil)
	}
	m.roster.note(heartbeat)
}

// newHeartbeat describes this server. Only a leader's heartbeat has an epoch.
func (m *Member) newHeartbeat() *v1.PeerBeat {
	position := m.config.Store.Head().Position
	status := &v1.ServerStatus{
		Name: m.config.Own.Name, Position: position, Lag: m.roster.lagOf(position),
		ReplicaLag: m.config.Log.ReplicaLag(), CatchingUp: !m.inSync(),
	}
	m.config.Describe(status)
	heartbeat := &v1.PeerBeat{Status: status, Retiring: m.retiring.Load()}
	if term := m.term.Load(); term != nil {
		heartbeat.Epoch, heartbeat.Opened = term.Epoch(), term.IsOpen()
	}
	return heartbeat
}

func (m *Member) receiveHeartbeat(message *nats.Msg) {
	heartbeat := &v1.PeerBeat{}
	err := proto.Unmarshal(message.Data, heartbeat)
	if err != nil || heartbeat.GetStatus() == nil || heartbeat.GetStatus().GetName() == m.config.Own.Name {
		return
	}
	m.roster.note(heartbeat)
	if term := m.term.Load(); term != nil && heartbeat.GetEpoch() > term.Epoch() {
		term.Depose()
	}
	m.followClock(heartbeat)
}

// followClock keeps a follower on the leader's time. It ignores a deposed leader, whose epoch is before the log's.
func (m *Member) followClock(heartbeat *v1.PeerBeat) {
	head, reported := m.config.Store.Head(), heartbeat.GetStatus().GetClock().GetTime()
	if reported != nil && heartbeat.GetEpoch() != 0 && heartbeat.GetEpoch() >= head.Epoch {
		m.config.Store.Clock().Follow(reported.AsTime(), head.Time)
	}
}
