// Package cluster is the shard.Elector of three or five servers. NATS replicates the log and elects a leader
// for its stream, and that server leads the shard.
//
// The leader's side is in election.go, and the follower's, which applies commits, in follower.go.
// The servers learn of each other by the heartbeats of heartbeat.go, and note them in roster.go.
package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/shard"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// What the servers tell each other, in the log's account.
const (
	heartbeatSubject = "roost.peer.beat"
	commitSubject    = "roost.peer.commit"
	barrierSubject   = "roost.peer.barrier."

	sequenceHeader = "Sequence"
)

// pollInterval is how often a member checks what it cannot be notified of, such as whom NATS has elected.
const pollInterval = 10 * time.Millisecond

// Streams is this server's copies of the replicated streams, as its NATS server sees them.
type Streams interface {
	// Current says for each stream whether the copy has applied all that it knows to be committed.
	Current() map[string]bool
	// LogEnd is the last sequence in the copy of the log.
	LogEnd() uint64
	// LeadsLog reports whether NATS has elected this server for the log's stream.
	LeadsLog() bool
	// StepDown has another server elected at once, if this one is the elected one.
	StepDown() error
}

// Config is what a member works with.
type Config struct {
	Settings
	Streams Streams
	// Conn is in the log's account.
	Conn   *nats.Conn
	Log    *events.Log
	Store  *projections.Store
	Writer *commands.Writer
	// LogTimeout bounds one request to JetStream, and LogRetryBudget all tries of one.
	LogTimeout, LogRetryBudget time.Duration
	// Describe fills in what only the server knows of itself.
	Describe func(*v1.ServerStatus)
	Logger   *zap.Logger
}

// Member is this server's part in the cluster. It implements shard.Elector and shard.Membership.
type Member struct {
	config    Config
	roster    *roster
	forwarder *commands.Forwarder
	// term is nil while this server does not lead.
	term     atomic.Pointer[shard.Term]
	retiring atomic.Bool
	// lagging names the streams whose copies here do not keep up. It is nil before the first check.
	lagging atomic.Pointer[[]string]
	// sending keeps a heartbeat from overtaking a later one.
	sending sync.Mutex
}

// Join exchanges heartbeats with the other servers, and serves their requests, until ctx ends.
func Join(ctx context.Context, config Config) (_ *Member, err error) {
	m := &Member{config: config, roster: newRoster(config.Settings)}
	m.forwarder, err = config.Writer.NewForwarder(ctx, commands.ForwardConfig{
		Conn: config.Conn, AwaitLeader: m.roster.awaitForwardingTarget, Hold: config.FailoverWait, Timeout: config.LogTimeout,
	})
	if err != nil {
		return nil, err
	}
	_, heartbeatErr := config.Conn.Subscribe(heartbeatSubject, m.receiveHeartbeat)
	_, barrierErr := config.Conn.Subscribe(barrierSubject+config.Own.Name, m.serveReadIndex)
	go m.sendHeartbeats(ctx)
	go m.watchStreams(ctx)
	return m, errors.Join(heartbeatErr, barrierErr, config.Writer.ServePeers(config.Conn, config.Own.Name))
}

// Status implements shard.Membership.
func (m *Member) Status() *v1.Status { return m.roster.status() }

// LeaderSilence implements shard.Membership.
func (m *Member) LeaderSilence() time.Duration { return m.roster.leaderSilence() }

// IsOpen implements shard.Membership.
func (m *Member) IsOpen() bool { return m.roster.isOpen() }
