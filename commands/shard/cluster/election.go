package cluster

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/shard"
	"github.com/roost/roost/events"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// CanFailOver implements shard.Elector.
func (*Member) CanFailOver() bool { return true }

// AwaitElection implements shard.Elector. It waits before its first check, so that terms which fail at once do not spin.
func (m *Member) AwaitElection(ctx context.Context) error {
	for waits.Sleep(ctx, pollInterval) == nil {
		if m.config.Streams.LeadsLog() {
			return nil
		}
	}
	return ctx.Err()
}

// AwaitDeposal implements shard.Elector.
func (m *Member) AwaitDeposal(ctx context.Context) {
	for waits.Sleep(ctx, pollInterval) == nil {
		if !m.config.Streams.LeadsLog() {
			return
		}
	}
}

// StepDown implements shard.Elector.
func (m *Member) StepDown() {
	_ = m.config.Streams.StepDown() // the server stays elected then, and the shard asks again
}

// Retire implements shard.Elector.
func (m *Member) Retire(ctx context.Context) {
	m.retiring.Store(true)
	m.sendHeartbeat()
	// Without a majority of other servers none of them can be elected.
	for m.roster.countCandidates() > len(m.config.Servers)/2 && waits.Sleep(ctx, pollInterval) == nil {
		if leader := m.roster.currentLeader(); leader != nil && leader.server != m.config.Own.Name {
			return
		}
	}
}

// RecordLeadership implements shard.Elector.
func (m *Member) RecordLeadership(ctx context.Context) (shard.LeadershipRecord, error) {
	return m.config.Log.RecordLeadership(ctx, m.config.Own.Name)
}

// Announce implements shard.Elector.
func (m *Member) Announce(term *shard.Term) {
	m.term.Store(term)
	m.sendHeartbeat()
}

// Broadcast implements shard.Elector.
func (m *Member) Broadcast(commit events.Sealed) {
	m.publishCommit(commit.GetSequence(), commit.Frame())
}

// publishCommit sends the followers a commit, or without a frame only the sequence of the last one.
// A follower that misses a message reads the log when the next heartbeat repeats the sequence.
func (m *Member) publishCommit(sequence uint64, frame []byte) {
	header := nats.Header{sequenceHeader: {strconv.FormatUint(sequence, 10)}}
	_ = m.config.Conn.PublishMsg(&nats.Msg{Subject: commitSubject, Header: header, Data: frame})
}

// serveReadIndex answers a follower's AskLeader, with 0 if this server does not lead.
// Its goroutines are bounded, since each server has one such request open at a time.
func (m *Member) serveReadIndex(request *nats.Msg) {
	go func() {
		var barrier v1.PeerBarrier
		if term := m.term.Load(); term != nil {
			if sequence, err := term.ReadIndex(term.Context()); err == nil {
				barrier.Sequence = sequence
			}
		}
		if wire, err := proto.Marshal(&barrier); err == nil {
			_ = request.Respond(wire) // the follower asks again
		}
	}()
}
