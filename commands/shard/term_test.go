package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

var errBroken = errors.New("the disk is broken")

// replayedSolo is Solo for a server that has no log to replay.
type replayedSolo struct{ *Solo }

func (replayedSolo) AwaitElection(context.Context) error { return nil }

func startAlone(t *testing.T) *server {
	t.Helper()
	s := newWorld(t, 1).newServer("local", replayedSolo{NewSolo(SoloConfig{})})
	t.Cleanup(s.shard.Stop)
	if err := s.shard.Start(t.Context()); err != nil || !s.shard.Leads() {
		t.Fatalf("a single server does not lead after its start: %v", err)
	}
	return s
}

func startElected(t *testing.T, prepare func(*server)) *server {
	t.Helper()
	s := newWorld(t, 1).newServer("a", nil)
	s.elected = true
	prepare(s)
	t.Cleanup(s.shard.Stop)
	if err := s.shard.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestASingleServerDecidesWhatIsQueuedBeforeItsTermEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startAlone(t)
		var loggedAtTaskEnd int
		s.shard.AddTask(func(ctx context.Context, _ *Term) error {
			<-ctx.Done()
			s.locked(func() { loggedAtTaskEnd = len(s.log) })
			return nil
		})
		s.shard.HandOver(t.Context())
		answers := []<-chan answer{s.submit("one"), s.submit(""), s.submit("two")}
		s.shard.Stop()
		for i, answered := range answers {
			if got := <-answered; got.err != nil {
				t.Errorf("command %d: %v", i, got.err)
			}
		}
		if loggedAtTaskEnd != 3 {
			t.Errorf("the task ended after %d commits, and not after the fence and both writes", loggedAtTaskEnd)
		}
	})
}

func TestASingleServerReportsAFailedWriterThoughATaskHangs(t *testing.T) {
	for _, cause := range []error{errBroken, events.ErrInDoubt, events.ErrFenced} {
		synctest.Test(t, func(t *testing.T) {
			s := startAlone(t)
			hung := make(chan struct{})
			defer close(hung)
			s.shard.AddTask(func(context.Context, *Term) error {
				<-hung
				return nil
			})
			s.locked(func() { s.appendErr = cause })
			s.submit("write")
			if err := <-s.failures; !errors.Is(err, cause) || s.shard.Serving().Err() == nil {
				t.Errorf("after %q it failed with %q, and serving has ended: %v", cause, err, s.shard.Serving().Err())
			}
		})
	}
}

func TestASingleServerStillWritesAfterATaskHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startAlone(t)
		s.shard.AddTask(func(context.Context, *Term) error { return errBroken })
		if err := <-s.failures; !errors.Is(err, errBroken) {
			t.Errorf("it failed with %v", err)
		}
		if got := <-s.submit("a suspend of the shutdown"); got.err != nil {
			t.Error(got.err)
		}
	})
}

func TestACleanupOutlastsItsRemovedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startAlone(t)
		var order []string
		remove := s.shard.AddTask(func(ctx context.Context, term *Term) error {
			term.Defer(func() { order = append(order, "cleanup") })
			<-ctx.Done()
			order = append(order, "task")
			return ctx.Err()
		})
		remove()
		if got := <-s.submit("write"); got.err == nil {
			order = append(order, "write")
		}
		s.shard.Stop()
		if want := []string{"task", "write", "cleanup"}; !slices.Equal(order, want) || len(s.failures) > 0 {
			t.Errorf("got %v and %d failures, want %v", order, len(s.failures), want)
		}
	})
}

func TestWhatStopsAServerOfACluster(t *testing.T) {
	failingTask := func(err error) func(*server) {
		return func(s *server) { s.shard.AddTask(func(context.Context, *Term) error { return err }) }
	}
	for name, c := range map[string]struct {
		prepare func(*server)
		want    error
	}{
		"a task that fails":           {failingTask(errBroken), errBroken},
		"a task that is unavailable":  {failingTask(apierr.New(v1.Error_UNAVAILABLE, "not now")), nil},
		"a copy that has lost a part": {func(s *server) { s.catchUpErr = events.ErrBehind }, events.ErrDamaged},
		"an append that fails":        {func(s *server) { s.appendErr = errBroken }, errBroken},
		"an append in doubt":          {func(s *server) { s.appendErr = events.ErrInDoubt }, nil},
		"a rival's append":            {func(s *server) { s.appendErr = events.ErrFenced }, nil},
		"no majority":                 {func(s *server) { s.partitioned = true }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startElected(t, c.prepare)
				var got error
				select {
				case got = <-s.failures:
					<-s.shard.Serving().Done()
				case <-time.After(3 * testTimeouts.LogRetries):
				}
				if !errors.Is(got, c.want) {
					t.Errorf("it failed with %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestAServerThatCannotReadTheLogStepsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startElected(t, func(s *server) { s.catchUpErr = fmt.Errorf("%w: the store is down", projections.ErrUnread) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := s.poll(ctx, "test", func() bool { return s.stepDowns > 0 })
		s.shard.Stop()
		if err != nil || len(s.log) > 0 || len(s.failures) > 0 {
			t.Errorf("it stepped down %d times, with %d commits and %d failures", s.stepDowns, len(s.log), len(s.failures))
		}
	})
}

func TestNoCallerGetsTheResultOfACallThatBeganBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish, results := make(chan struct{}), make(chan uint64, 3)
		var calls uint64
		c := coalescer{run: func() (uint64, error) {
			calls++
			<-finish
			return calls, nil
		}}
		for range cap(results) {
			go func() {
				sequence, _ := c.call(t.Context())
				results <- sequence
			}()
			synctest.Wait()
		}
		close(finish)
		got := slices.Sorted(slices.Values([]uint64{<-results, <-results, <-results}))
		if want := []uint64{1, 2, 2}; !slices.Equal(got, want) {
			t.Errorf("the callers got the results of calls %v, want %v", got, want)
		}
	})
}
