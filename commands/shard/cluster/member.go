package cluster

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// What the servers tell each other, in the log's account.
const (
	beatSubject    = "roost.peer.beat"
	commitSubject  = "roost.peer.commit"
	barrierSubject = "roost.peer.barrier."

	sequenceHeader = "Sequence"
)

const (
	// electionPoll is how often NATS is asked whom it has elected.
	electionPoll = 10 * time.Millisecond
	retryDelay   = 20 * time.Millisecond
	// Commits beyond maxUnappliedBytes are dropped, and read from the log.
	maxUnappliedBytes = 64 << 20
)

// Replica is this server's copy of the log's stream. Whose copy NATS elects becomes the writer.
type Replica interface {
	Copies() map[string]bool
	LogEnd() uint64
	LeadsLog() bool
	YieldLog() error
}

// Config is what a member works with.
type Config struct {
	Settings
	Replica
	// Conn is in the log's account.
	Conn   *nats.Conn
	Log    *events.Log
	Store  *projections.Store
	Writer *commands.Writer
	// LogTimeout bounds one request to JetStream, and LogPatience all tries of one.
	LogTimeout, LogPatience time.Duration
	// Describe fills in what only the server knows of itself.
	Describe func(*v1.ServerStatus)
	Logger   *zap.Logger
}

// Duties is what the writer's server does beside writing, until ctx ends. An error stops the server.
type Duties func(ctx context.Context, term *Term) error

// Member is this server's part in the cluster. It is the writer or a follower, by turns.
type Member struct {
	config    Config
	roster    *roster
	barriers  rounds
	forwarder *commands.Forwarder
	term      atomic.Pointer[Term]
	// settled is set while the server could stand in for another.
	settled atomic.Bool
	behind  atomic.Pointer[[]string]
	// announcing keeps a beat from overtaking a later one.
	announcing sync.Mutex
	// retiring is closed by HandOver.
	retiring chan struct{}
}

// Join listens to the other servers, and has the views ask the writer before a read, until ctx ends.
func Join(ctx context.Context, config Config) (_ *Member, err error) {
	m := &Member{config: config, roster: newRoster(config.Settings), retiring: make(chan struct{})}
	m.barriers.run = func() (uint64, error) { return m.askWriter(ctx) }
	m.forwarder, err = config.Writer.NewForwarder(ctx, commands.ForwardConfig{
		Conn: config.Conn, Writer: m.roster.awaitWriter, Hold: config.FailoverWait, Timeout: config.LogTimeout,
	})
	if err != nil {
		return nil, err
	}
	config.Store.SetBarrier(m.barrier, config.FailoverWait)
	_, noBeats := config.Conn.Subscribe(beatSubject, m.hear)
	_, noBarriers := config.Conn.Subscribe(barrierSubject+config.Own.Name, m.serveBarrier)
	go m.beat(ctx)
	go m.watchCopies(ctx)
	return m, errors.Join(noBeats, noBarriers, config.Writer.ServePeers(config.Conn, config.Own.Name))
}

// Run follows and leads until ctx ends. An error means that the server must stop.
func (m *Member) Run(ctx context.Context, duties Duties) error {
	defer m.config.Writer.Close()
	windDown := func() error { return nil }
	for {
		if err := m.follow(ctx, windDown); err != nil || ctx.Err() != nil {
			return err
		}
		windDown = m.lead(ctx, duties)
	}
}

// follow returns nil once this server is elected. The last term winds down meanwhile, since its parts may wait for answers.
func (m *Member) follow(ctx context.Context, windDown func() error) error {
	following, elected := context.WithCancel(ctx)
	defer elected()
	forwarding, stopForwarding := context.WithCancel(context.WithoutCancel(ctx))
	parts, following := errgroup.WithContext(following)
	parts.Go(func() error {
		m.forwarder.Run(forwarding)
		return nil
	})
	parts.Go(func() error { return m.applyCommits(following) })
	parts.Go(func() error {
		defer stopForwarding()
		defer elected()
		if err := windDown(); err != nil {
			return err
		}
		for waits.Sleep(following, electionPoll) == nil {
			if !m.config.LeadsLog() {
				continue
			}
			if !waits.IsClosed(m.retiring) {
				break
			}
			_ = m.config.YieldLog() // the next round tries again
		}
		return nil
	})
	return parts.Wait()
}

func (m *Member) applyCommits(ctx context.Context) error {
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
			err = m.apply(ctx, message)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, projections.ErrUnread):
			m.config.Logger.Warn("the views are behind the writer", zap.Error(err))
			_ = waits.Sleep(ctx, m.config.ElectionTimeout/beatsPerTimeout) // the loop ends with ctx
		case err != nil && !errors.Is(err, nats.ErrSlowConsumer):
			return err
		}
	}
}

// apply takes a commit, or without a body word of the writer's last one.
func (m *Member) apply(ctx context.Context, message *nats.Msg) error {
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

// share leaves a failure to the next beat, at which a follower reads the log.
func (m *Member) share(sequence uint64, frame []byte) {
	_ = m.config.Conn.PublishMsg(&nats.Msg{Subject: commitSubject, Header: nats.Header{sequenceHeader: {strconv.FormatUint(sequence, 10)}}, Data: frame})
}

// HandOver returns once another server is the writer, or ctx ends. This one never leads again.
func (m *Member) HandOver(ctx context.Context) {
	close(m.retiring)
	m.announce()
	// Without a majority of others there will be none.
	for m.roster.countHeard() > len(m.config.Servers)/2 && waits.Sleep(ctx, electionPoll) == nil {
		if office := m.roster.writer(); office != nil && office.Server != m.config.Own.Name {
			return
		}
	}
}

// Drain waits for the answers to forwarded commands, until ctx ends.
func (m *Member) Drain(ctx context.Context) {
	for m.forwarder.Busy() && ctx.Err() == nil {
		_ = waits.Sleep(ctx, electionPoll) // the loop ends with ctx
	}
}
