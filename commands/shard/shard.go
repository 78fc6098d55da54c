// Package shard runs one log with its views, its writer and its leader terms.
//
// A server follows until it is elected, and then leads for one term: it catches up with the log, records its
// leadership, fences off earlier leaders, and decides commands beside the leader tasks. An Elector says when.
// A single server is a cluster of one, whose Elector is Solo; package cluster has the one for several servers.
// The manual and the API call the leader "the writer".
//
// It is not public API.
package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/relay"
	"github.com/roost/roost/proto/sys/waits"
)

// retryDelay is the pause between two tries to reach a leader or a majority. It is short and does not grow,
// since callers wait meanwhile and an election takes about a second.
const retryDelay = 20 * time.Millisecond

// Config is what a shard is made of.
type Config struct {
	Log    *events.Log
	Store  *projections.Store
	Writer *commands.Writer
	// Relay copies changes to the change stream while this server leads.
	Relay   *relay.Relay
	Elector Elector
	Timeouts
	// Fail is called with an error after which the server must stop. It must not wait for Stop.
	Fail   func(error)
	Logger *zap.Logger
}

// Timeouts bound a shard's waits.
type Timeouts struct {
	// Election is how long a leader may be silent before another is elected.
	Election time.Duration
	// Failover is how long a read, or a hand-over, may wait for there to be a leader.
	Failover time.Duration
	// LogRequest bounds one request to the log, and LogRetries all tries of one.
	LogRequest, LogRetries time.Duration
}

// Shard is one server's part in one log. It is a follower and the leader by turns.
type Shard struct {
	config  Config
	replica replica
	elector Elector
	// sole is set if no other server can ever lead. The first term is then the only one.
	sole bool

	// running ends with Stop, or with an error that stops the server.
	running context.Context
	stop    context.CancelFunc
	// serving is what Serving returns.
	serving    context.Context
	endServing context.CancelFunc
	// firstTerm is closed when this server first leads, retiring by HandOver, and stopped once run has returned.
	firstTerm, retiring, stopped chan struct{}

	barriers coalescer

	mu sync.Mutex
	// term is nil while this server does not lead.
	term  *Term
	tasks []*task
}

// New returns a shard that only queues commands until Start.
func New(config Config) *Shard {
	s := newShard(config, localReplica{config.Log, config.Store, config.Writer})
	if !s.sole {
		config.Store.SetBarrier(s.readBarrier, config.Failover)
	}
	s.AddTask(s.relayChanges)
	return s
}

func newShard(config Config, replica replica) *Shard {
	s := &Shard{
		config: config, replica: replica, elector: config.Elector, sole: !config.Elector.CanFailOver(),
		firstTerm: make(chan struct{}), retiring: make(chan struct{}), stopped: make(chan struct{}),
	}
	s.running, s.stop = context.WithCancel(context.Background())
	s.serving, s.endServing = context.WithCancel(context.Background())
	s.barriers.run = s.askLeader
	return s
}

// Start follows and leads until Stop, which must be called whatever Start returns. A server without peers has
// nobody to forward commands to, so for it Start returns only once it leads, or with an error once ctx ends.
func (s *Shard) Start(ctx context.Context) error {
	go s.run()
	if !s.sole {
		return nil
	}
	select {
	case <-s.firstTerm:
		return nil
	case <-s.running.Done():
		return errors.New("the shard stopped before it could lead")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Stop returns once every queued command has its answer and every leader task has ended.
func (s *Shard) Stop() {
	s.stop()
	<-s.stopped
}

// Serving returns a context that ends once no command that is sent through this server can be logged any more.
func (s *Shard) Serving() context.Context { return s.serving }

// Leads reports whether this server is in a leader term. Only Term.Confirm proves that no other has begun one.
func (s *Shard) Leads() bool { return s.currentTerm() != nil }

// HandOver returns once another server leads, or none can, or ctx ends. In a cluster this server never leads again.
// A server without peers goes on until Stop.
func (s *Shard) HandOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Failover)
	defer cancel()
	close(s.retiring)
	s.elector.Retire(ctx)
}

func (s *Shard) run() {
	defer close(s.stopped)
	defer s.endServing()
	defer s.replica.close()
	var last *Term
	for s.follow(last) {
		last = s.lead()
	}
}

// follow applies the leader's commits and forwards commands to it. It returns true once this server is elected,
// and false once it must stop.
//
// The last term, if any, winds down meanwhile: its tasks may be waiting for answers, which only forwarding can bring.
func (s *Shard) follow(last *Term) (elected bool) {
	applying, stopApplying := context.WithCancel(s.running)
	forwarding, stopForwarding := context.WithCancel(context.WithoutCancel(s.running))
	var follower sync.WaitGroup
	follower.Go(func() { s.elector.ForwardCommands(forwarding) })
	follower.Go(func() { s.failUnlessStopping(s.elector.ApplyCommits(applying)) })
	if last != nil {
		last.windDown()
	}
	s.failUnlessStopping(s.awaitElection())
	stopApplying()
	stopForwarding()
	follower.Wait()
	return s.running.Err() == nil
}

// awaitElection declines every election once the server is retiring.
func (s *Shard) awaitElection() error {
	for s.running.Err() == nil {
		if err := s.elector.AwaitElection(s.running); err != nil {
			return err
		}
		if !waits.IsClosed(s.retiring) {
			return nil
		}
		s.elector.StepDown()
	}
	return nil
}

// failUnlessStopping stops the shard and the server because of an error. It ignores nil, and what Stop has caused.
func (s *Shard) failUnlessStopping(err error) {
	if err != nil && s.running.Err() == nil {
		s.fail(err)
	}
}

func (s *Shard) fail(err error) {
	if !s.sole && errors.Is(err, events.ErrDamaged) {
		err = adviseReplacement(err)
	}
	s.config.Fail(err)
	s.stop()
}

// relayChanges is the leader task that keeps the change stream up with the views.
func (s *Shard) relayChanges(ctx context.Context, _ *Term) error {
	if !s.sole {
		s.config.Relay.Resume(ctx)
		return nil
	}
	s.config.Relay.Run(ctx)
	// No next leader will copy the last changes.
	if err := s.config.Relay.Flush(context.WithoutCancel(ctx)); err != nil {
		s.config.Logger.Warn("the change stream catches up at the next start", zap.Error(err))
	}
	return nil
}
