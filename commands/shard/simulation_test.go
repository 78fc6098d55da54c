package shard

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/sys/waits"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the simulation")
	seedCount = flag.Uint64("seeds", 60, "how many seeds the simulation runs")
)

// TestLeaderTermsUnderFaults runs three servers under elections, partitions, crashes and hand-overs, with callers on each.
// A failure names its seed; repeat it with -seed N -seeds 1.
func TestLeaderTermsUnderFaults(t *testing.T) {
	// The seed fixes every fault and delay. One processor also fixes the order of goroutines that wake at the same moment.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var total coverage
	for seed := *firstSeed; seed < *firstSeed+*seedCount && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { simulate(t, seed, &total) })
		})
	}
	t.Logf("%+v", total)
	if *seedCount >= 10 && (total.terms == 0 || total.overlaps == 0 || total.writes == 0 || total.reads == 0 || total.noOps == 0) {
		t.Error("the simulation never met one of the situations that it is for")
	}
}

// coverage counts what the checks have seen. An overlap is a term that began while another server still led.
type coverage struct{ terms, overlaps, writes, reads, noOps int }

type simulation struct {
	*world
	seen *coverage
	// servers has the running process of each of the three.
	servers [3]*server
	started int
	// background has the callers, the late news of elections, and the servers that are stopping.
	background sync.WaitGroup
}

func simulate(t *testing.T, seed uint64, seen *coverage) {
	sim := &simulation{world: newWorld(t, seed), seen: seen}
	for i := range sim.servers {
		sim.start(i)
	}
	calling, stopCalling := context.WithCancel(t.Context())
	for caller := range 6 {
		sim.background.Go(func() { sim.call(calling, caller) })
	}
	for range 40 {
		random := sim.random("fault")
		sim.injectFault(random.IntN(10), random.IntN(len(sim.servers)))
		time.Sleep(1 + time.Duration(random.Int64N(int64(600*time.Millisecond))))
	}
	stopCalling()
	sim.background.Wait()
	sim.checkRecovery()
	for _, s := range sim.servers {
		sim.stop(s)
	}
	sim.checkLog()
	t.Logf("%d commits and %d records, ending at %s", len(sim.log), sim.records, time.Now().Format(time.StampNano))
}

func (sim *simulation) start(i int) {
	sim.started++
	s := sim.newServer(fmt.Sprintf("%c%d", 'a'+i, sim.started), nil)
	sim.locked(func() { sim.servers[i] = s })
	s.shard.AddTask(func(ctx context.Context, term *Term) error { return sim.leaderTask(ctx, s, term) })
	if err := s.shard.Start(sim.t.Context()); err != nil {
		sim.t.Error(err)
	}
}

// stop checks that nothing of a server is left. The end of the bubble checks the same of its goroutines.
func (sim *simulation) stop(s *server) {
	s.shard.Stop()
	sim.locked(func() {
		if s.leaderWork != 0 || s.term != nil || len(s.queue) > 0 {
			sim.t.Errorf("%s has stopped with %d tasks or cleanups, %d commands, and the term %p", s.name, s.leaderWork, len(s.queue), s.term)
		}
	})
	if len(s.failures) > 0 {
		sim.t.Errorf("%s failed, though only the network and the elections did: %v", s.name, <-s.failures)
	}
}

// leaderTask is slow to stop, and needs the answer to a last command before it can.
func (sim *simulation) leaderTask(ctx context.Context, s *server, term *Term) error {
	sim.locked(func() {
		s.leaderWork += 2
		sim.seen.terms++
		if slices.ContainsFunc(sim.servers[:], func(other *server) bool { return other != s && other.term != nil }) {
			sim.seen.overlaps++
		}
		if !slices.Contains(sim.log, entry{epoch: term.Epoch(), server: s.name}) {
			sim.t.Errorf("%s runs a task in epoch %d, for which the log has no fence of its", s.name, term.Epoch())
		}
	})
	term.Defer(func() {
		sim.locked(func() {
			if s.leaderWork--; s.leaderWork != 0 {
				sim.t.Errorf("%s cleans up before its task has returned", s.name)
			}
		})
	})
	<-ctx.Done()
	_ = sim.delay(context.Background(), s.name+"task")
	select {
	case <-s.submit(""):
	case <-time.After(time.Minute):
		sim.t.Errorf("%s gives a task that is stopping no answer", s.name)
	}
	sim.locked(func() { s.leaderWork-- })
	return nil
}

func (sim *simulation) injectFault(kind, i int) {
	s := sim.servers[i]
	switch kind {
	case 0: // a crash: nothing more gets out, and the next process has empty views
		sim.locked(func() { s.partitioned = true })
		sim.background.Go(func() { sim.stop(s) })
		sim.start(i)
	case 1: // a restart in order
		sim.background.Go(func() {
			s.shard.HandOver(context.Background())
			sim.stop(s)
		})
		sim.start(i)
	case 2:
		sim.locked(func() { s.partitioned = true })
	case 3, 4, 5:
		sim.locked(func() { s.partitioned = false })
	default:
		sim.elect(s)
	}
}

// elect tells the losers up to two seconds late, so that for a while several servers believe that they are elected.
func (sim *simulation) elect(winner *server) {
	sim.locked(func() { winner.elected = true })
	for _, loser := range sim.servers {
		if loser != winner {
			late := time.Duration(sim.random(loser.name + "news").Int64N(int64(2 * time.Second)))
			sim.background.Go(func() {
				time.Sleep(late)
				sim.locked(func() { loser.elected = false })
			})
		}
	}
}

// call sends writes, no-ops and reads to the servers, one at a time, until ctx ends.
func (sim *simulation) call(ctx context.Context, caller int) {
	name := fmt.Sprint("caller ", caller)
	for number := 0; sim.delay(ctx, name) == nil; number++ {
		random := sim.random(name)
		var s *server
		var visible uint64
		sim.locked(func() { s, visible = sim.servers[random.IntN(len(sim.servers))], sim.visible })
		switch random.IntN(4) {
		case 0:
			sim.write(s, fmt.Sprint(name, " write ", number))
		case 1:
			if got := <-s.submit(""); got.err == nil {
				sim.checkFresh(s, "no-op", got.sequence, visible, &sim.seen.noOps)
			}
		default:
			// One try only: callers who fail together retry at the same moment, in an order that no seed fixes.
			sim.read(s, s.shard.barriers.call, visible)
		}
	}
}

func (sim *simulation) write(s *server, name string) (acknowledged bool) {
	got := <-s.submit(name)
	if got.err != nil {
		return false
	}
	sim.locked(func() {
		if other, taken := sim.acknowledged[got.sequence]; taken {
			sim.t.Errorf("%q and %q were both acknowledged as commit %d", other, name, got.sequence)
		}
		sim.acknowledged[got.sequence] = name
		sim.visible = max(sim.visible, got.sequence)
		sim.seen.writes++
	})
	return true
}

// read is a linearizable read: it passes the barrier, and then shows the server's views as they are.
func (sim *simulation) read(s *server, barrier projections.Barrier, visibleBefore uint64) (shown bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 1234567*time.Microsecond) // ties with no timeout of the shard
	defer cancel()
	index, err := barrier(ctx)
	if err != nil {
		return false
	}
	sim.checkFresh(s, "read", index, visibleBefore, &sim.seen.reads)
	return s.poll(ctx, "read", func() bool {
		if s.applied >= index {
			sim.visible = max(sim.visible, s.applied)
		}
		return s.applied >= index
	}) == nil
}

func (sim *simulation) checkFresh(s *server, what string, confirmed, visibleBefore uint64, count *int) {
	sim.locked(func() { *count++ })
	if confirmed < visibleBefore {
		sim.t.Errorf("a stale %s on %s: commit %d was confirmed as the newest, after a caller had seen %d",
			what, s.name, confirmed, visibleBefore)
	}
}

// checkRecovery ends all faults, after which every server must take a write and a read again.
func (sim *simulation) checkRecovery() {
	sim.locked(func() {
		for i, s := range sim.servers {
			s.partitioned, s.elected = false, i == 0
		}
	})
	ctx, cancel := context.WithTimeout(sim.t.Context(), time.Minute)
	defer cancel()
	for _, s := range sim.servers {
		for try := 0; !sim.write(s, fmt.Sprint(s.name, " recovers ", try)) || !sim.read(s, s.shard.readBarrier, sim.visible); try++ {
			if waits.Sleep(ctx, 100*time.Millisecond) != nil {
				sim.t.Errorf("%s does not serve a minute after the last fault", s.name)
				return
			}
		}
	}
}

// checkLog sees that each epoch has one leader, which appends only between its fence and the next, and that no acknowledged write is lost.
func (sim *simulation) checkLog() {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	var fence entry
	for i, commit := range sim.log {
		switch {
		case commit.command == "" && commit.epoch == fence.epoch+1:
			fence = commit
		case commit.command == "" || commit.epoch != fence.epoch || commit.server != fence.server:
			sim.t.Errorf("two leaders have appended: commit %d is %+v, in the term of %+v", i+1, commit, fence)
		}
	}
	for sequence, name := range sim.acknowledged {
		if sequence > uint64(len(sim.log)) || sim.log[sequence-1].command != name {
			sim.t.Errorf("%q was acknowledged as commit %d, and is lost", name, sequence)
		}
	}
}
