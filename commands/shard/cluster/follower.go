package cluster

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/shard"
	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// maxUnappliedBytes bounds the commits that wait for a follower. Any beyond it are dropped, and later read from the log.
const maxUnappliedBytes = 64 << 20

// ApplyCommits implements shard.Elector. This is where a follower applies a commit: it takes each one that
// the leader broadcasts, and projections.Store.Follow folds it into the views, after any that were missed.
func (m *Member) ApplyCommits(ctx context.Context) error {
	commits, err := m.config.Conn.SubscribeSync(commitSubject)
	if err != nil {
		return err
	}
	defer func() { _ = commits.Unsubscribe() }() // fails only on a closed connection
	if err := commits.SetPendingLimits(-1, maxUnappliedBytes); err != nil {
		return err
	}
	for {
		message, err := commits.NextMsgWithContext(ctx)
		if err == nil {
			err = m.applyCommit(ctx, message)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, projections.ErrUnread):
			m.config.Logger.Warn("the views are behind the writer", zap.Error(err))
			_ = waits.Sleep(ctx, m.heartbeatInterval()) // the loop ends with ctx
		case err != nil && !errors.Is(err, nats.ErrSlowConsumer):
			return err
		}
	}
}

// applyCommit takes a message of publishCommit.
func (m *Member) applyCommit(ctx context.Context, message *nats.Msg) error {
	sequence, err := strconv.ParseUint(message.Header.Get(sequenceHeader), 10, 64)
	if err != nil {
		return err
	}
	var frame []byte
	if len(message.Data) > 0 {
		frame = message.Data
	}
	return m.config.Store.Follow(ctx, sequence, frame)
}

// ForwardCommands implements shard.Elector.
func (m *Member) ForwardCommands(ctx context.Context) { m.forwarder.Run(ctx) }

// AwaitForwarded implements shard.Membership.
func (m *Member) AwaitForwarded(ctx context.Context) {
	for m.forwarder.Busy() && ctx.Err() == nil {
		_ = waits.Sleep(ctx, pollInterval) // the loop ends with ctx
	}
}

// AskLeader implements shard.Elector. It gives up as soon as the leader changes or goes silent.
func (m *Member) AskLeader(ctx context.Context) (uint64, error) {
	leader := m.roster.currentLeader()
	if leader == nil {
		return 0, shard.ErrNoLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(leader.ctx, cancel)()
	reply, err := m.config.Conn.RequestWithContext(ctx, barrierSubject+leader.server, nil)
	if err != nil {
		return 0, err
	}
	var barrier v1.PeerBarrier
	if proto.Unmarshal(reply.Data, &barrier) != nil || barrier.GetSequence() == 0 {
		return 0, shard.ErrNoLeader
	}
	return barrier.GetSequence(), nil
}
