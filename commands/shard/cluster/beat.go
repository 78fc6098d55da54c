package cluster

import (
	"context"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

const beatsPerTimeout = 10

func (m *Member) beat(ctx context.Context) {
	roles := map[string]v1.ServerStatus_Role{}
	for m.announce(); waits.Sleep(ctx, m.config.ElectionTimeout/beatsPerTimeout) == nil; m.announce() {
		m.roster.expire()
		for _, server := range m.Status().GetServers() {
			name, role := server.GetName(), server.GetRole()
			if role != roles[name] && name != m.config.Own.Name && server.GetHeardTime() != nil {
				m.config.Logger.Info("another server's role has changed", zap.String("server", name), zap.Stringer("role", role))
			}
			roles[name] = role
		}
	}
}

// announce leaves a failure to the next beat.
func (m *Member) announce() {
	m.announcing.Lock()
	defer m.announcing.Unlock()
	beat := m.describe()
	if wire, err := proto.Marshal(beat); err == nil {
		_ = m.config.Conn.Publish(beatSubject, wire)
	}
	if beat.GetEpoch() != 0 {
		m.share(m.config.Store.Head().Sequence, nil)
	}
	m.roster.note(beat)
}

func (m *Member) describe() *v1.PeerBeat {
	position := m.config.Store.Head().Position
	beat := &v1.PeerBeat{Retiring: waits.IsClosed(m.retiring), Status: &v1.ServerStatus{
		Name: m.config.Own.Name, Position: position, Lag: m.roster.lagOf(position), ReplicaLag: m.config.Log.ReplicaLag(), CatchingUp: !m.settled.Load(),
	}}
	m.config.Describe(beat.GetStatus())
	if term := m.term.Load(); term != nil {
		beat.Epoch, beat.Opened = term.epoch, term.opened.Load()
	}
	return beat
}

func (m *Member) hear(message *nats.Msg) {
	beat := &v1.PeerBeat{}
	if proto.Unmarshal(message.Data, beat) != nil || beat.GetStatus() == nil || beat.GetStatus().GetName() == m.config.Own.Name {
		return
	}
	m.roster.note(beat)
	if term := m.term.Load(); term != nil && beat.GetEpoch() > term.epoch {
		term.end(errDeposed)
	}
	m.followClock(beat)
}

// followClock keeps a follower on the writer's time. A beat of an earlier epoch is a deposed writer's.
func (m *Member) followClock(beat *v1.PeerBeat) {
	head, reported := m.config.Store.Head(), beat.GetStatus().GetClock().GetTime()
	if reported != nil && beat.GetEpoch() != 0 && beat.GetEpoch() >= head.Epoch {
		m.config.Store.Clock().Follow(reported.AsTime(), head.Time)
	}
}
