package shard

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/sys/waits"
)

var testTimeouts = Timeouts{Election: time.Second, Failover: 5 * time.Second, LogRequest: 2 * time.Second, LogRetries: 5 * time.Second}

var errRefused = errors.New("the command was refused")

// world stands in for NATS: one log, the leadership records, and a slow network. It runs in a synctest bubble.
// Like NATS it takes an append from any server that it can reach, elected or not, if the log ends where that server expects.
type world struct {
	t    *testing.T
	seed uint64

	// mu guards the world and all its servers.
	mu      sync.Mutex
	log     []entry
	records int
	// announced is the server whose announcement came last.
	announced *server
	// visible is the last sequence that any caller has been told of or shown.
	visible uint64
	// acknowledged has the command that each acknowledged sequence holds.
	acknowledged map[uint64]string
}

// entry is a commit. One without a command is a fence.
type entry struct {
	epoch           uint64
	server, command string
}

func newWorld(t *testing.T, seed uint64) *world {
	return &world{t: t, seed: seed, acknowledged: map[uint64]string{}}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// random depends only on the seed, the purpose and the time, so not on the order in which goroutines run.
func (w *world) random(purpose string) *rand.Rand {
	hash := fnv.New64()
	_, _ = fmt.Fprint(hash, purpose, time.Now().UnixNano())
	return rand.New(rand.NewPCG(w.seed, hash.Sum64()))
}

// delay takes a few milliseconds, and now and then most of a second.
func (w *world) delay(ctx context.Context, purpose string) error {
	random, limit := w.random(purpose), 10*time.Millisecond
	if random.IntN(12) == 0 {
		limit = 900 * time.Millisecond
	}
	return waits.Sleep(ctx, 1+time.Duration(random.Int64N(int64(limit))))
}

// server is one process. It is the shard's replica and its Elector.
type server struct {
	*world
	name     string
	shard    *Shard
	queue    chan *command
	failures chan error

	// elected is what this server believes, which may be out of date.
	elected, partitioned, closed, handingOver bool
	// applied is the last sequence in its views.
	applied, attempted, epoch uint64
	peers                     commands.Peers
	term                      *Term
	// leaderWork counts its leader tasks that run, and their cleanups that have not.
	leaderWork int
	stepDowns  int
	// These are returned by catchUp and by the next append.
	catchUpErr, appendErr error
}

// command is a write, or without a name a no-op, whose answer rests on the leader's views alone.
type command struct {
	name   string
	answer chan answer
}

type answer struct {
	sequence uint64
	err      error
}

// newServer makes a server of a cluster, or with an elector one that has that instead.
func (w *world) newServer(name string, elector Elector) *server {
	s := &server{world: w, name: name, queue: make(chan *command, 64), failures: make(chan error, 16)}
	if elector == nil {
		elector = s
	}
	s.shard = newShard(Config{Elector: elector, Timeouts: testTimeouts, Fail: func(err error) { s.failures <- err }, Logger: zap.NewNop()}, s)
	return s
}

// call is a request to NATS. A partition loses it or its reply, so one that times out may have had its effect.
func (s *server) call(ctx context.Context, purpose string, effect func() error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, testTimeouts.LogRequest)
	defer cancel()
	if err := s.travel(ctx, purpose); err != nil {
		return err
	}
	s.locked(func() { err = effect() })
	if err := s.travel(ctx, purpose+" reply"); err != nil {
		return err
	}
	return err
}

func (s *server) travel(ctx context.Context, purpose string) error {
	err := s.delay(ctx, s.name+purpose)
	if err == nil && s.is(&s.partitioned) {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (s *server) is(flag *bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *flag
}

func (s *server) enqueue(c *command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.queue) == cap(s.queue) {
		c.answer <- answer{err: errRefused}
		return
	}
	s.queue <- c
}

func (s *server) submit(name string) <-chan answer {
	c := &command{name: name, answer: make(chan answer, 1)}
	s.enqueue(c)
	return c.answer
}

// appendEntry appends at the end of the server's views, as the writer does.
func (s *server) appendEntry(ctx context.Context, name string) (sequence uint64, err error) {
	var next entry
	s.locked(func() {
		sequence, next, err = s.applied+1, entry{s.epoch, s.name, name}, s.appendErr
		s.attempted = sequence
	})
	if err != nil {
		return 0, err
	}
	err = s.call(ctx, "append", func() error {
		if uint64(len(s.log)) != sequence-1 {
			return events.ErrFenced
		}
		s.log = append(s.log, next)
		return nil
	})
	switch {
	case err == nil:
		s.locked(func() { s.applied = max(s.applied, sequence) })
	case !errors.Is(err, events.ErrFenced):
		err = events.ErrInDoubt
	}
	return sequence, err
}

func (s *server) decide(ctx context.Context, c *command) error {
	var result answer
	if c.name == "" {
		s.locked(func() { result.sequence = s.applied })
		result.err = s.peers.Confirm(ctx)
	} else {
		result.sequence, result.err = s.appendEntry(ctx, c.name)
	}
	c.answer <- result
	return result.err
}

func (s *server) catchUp(ctx context.Context) error {
	s.locked(func() {
		if s.leaderWork != 0 {
			s.t.Errorf("%s begins a term while %d tasks or cleanups of its last one are left", s.name, s.leaderWork)
		}
		if s.handingOver {
			s.t.Errorf("%s begins a term after its hand-over", s.name)
		}
	})
	if err := s.delay(ctx, s.name+"catch up"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.partitioned {
		s.applied = uint64(len(s.log))
	}
	return s.catchUpErr
}

func (s *server) fence(ctx context.Context, peers commands.Peers) (epoch uint64, _ error) {
	s.locked(func() {
		epoch = 1
		if s.applied > 0 {
			epoch = s.log[s.applied-1].epoch + 1
		}
		s.peers, s.epoch = peers, epoch
	})
	_, err := s.appendEntry(ctx, "")
	return epoch, err
}

func (s *server) write(ctx context.Context, handOver <-chan struct{}) error {
	for ctx.Err() == nil && !waits.IsClosed(handOver) {
		select {
		case <-ctx.Done():
		case <-handOver:
		case c := <-s.queue:
			if err := s.decide(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *server) writeAndDrain(ctx context.Context) error {
	defer s.close()
	for ctx.Err() == nil || len(s.queue) > 0 {
		select {
		case <-ctx.Done():
		case c := <-s.queue:
			if err := s.decide(context.WithoutCancel(ctx), c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *server) lastAttempted() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempted
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for len(s.queue) > 0 {
		(<-s.queue).answer <- answer{err: errRefused}
	}
}

func (*server) CanFailOver() bool       { return true }
func (*server) Broadcast(events.Sealed) {}

// poll returns once a condition holds, which it checks under the world's lock.
func (s *server) poll(ctx context.Context, purpose string, holds func() bool) error {
	for done := false; !done; {
		if err := waits.Sleep(ctx, 10*time.Millisecond+time.Duration(s.random(s.name+purpose).Int64N(int64(20*time.Millisecond)))); err != nil {
			return err
		}
		s.locked(func() { done = holds() })
	}
	return nil
}

func (s *server) AwaitElection(ctx context.Context) error {
	return s.poll(ctx, "election", func() bool { return s.elected })
}

// AwaitDeposal also repeats the announcement, as a heartbeat does, since a partition may have lost it.
func (s *server) AwaitDeposal(ctx context.Context) {
	_ = s.poll(ctx, "deposal", func() bool {
		if s.term != nil && !s.partitioned {
			s.announced = s
		}
		return !s.elected
	})
}

func (s *server) StepDown() {
	s.locked(func() {
		s.elected = false
		s.stepDowns++
	})
}

func (s *server) Retire(ctx context.Context) {
	_ = s.poll(ctx, "retire", func() bool {
		s.handingOver = true
		return s.announced != s
	})
}

func (s *server) Announce(term *Term) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term = term
	if term != nil && !s.partitioned {
		s.announced = s
	}
}

type record struct {
	server *server
	number int
}

func (s *server) RecordLeadership(ctx context.Context) (LeadershipRecord, error) {
	stored := record{server: s}
	err := s.call(ctx, "record", func() error {
		s.records++
		stored.number = s.records
		return nil
	})
	return stored, err
}

func (r record) Confirm(ctx context.Context) error {
	return r.server.call(ctx, "confirm", func() error {
		if r.number != r.server.records {
			return events.ErrSuperseded
		}
		return nil
	})
}

func (s *server) ApplyCommits(ctx context.Context) error {
	_ = s.poll(ctx, "apply", func() bool {
		if !s.partitioned {
			s.applied = uint64(len(s.log))
		}
		return false
	})
	return nil
}

func (s *server) ForwardCommands(ctx context.Context) {
	// It polls, since a select between a queued command and ctx would choose at random and not by the seed.
	for s.poll(ctx, "forward", func() bool { return len(s.queue) > 0 }) == nil {
		var leader *server
		s.locked(func() {
			if s.announced != nil && s.announced.term != nil && !s.partitioned {
				leader = s.announced
			}
		})
		if c := <-s.queue; leader != nil {
			leader.enqueue(c)
		} else {
			c.answer <- answer{err: errRefused}
		}
	}
}

func (s *server) AskLeader(ctx context.Context) (uint64, error) {
	var term *Term
	err := s.call(ctx, "ask", func() error {
		if s.announced == nil || s.announced.term == nil {
			return ErrNoLeader
		}
		term = s.announced.term
		return nil
	})
	if err != nil {
		return 0, err
	}
	return term.ReadIndex(ctx)
}
