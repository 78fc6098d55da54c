package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/clock"
)

// bubbleClock keeps log time by the fake clock of a synctest bubble.
func bubbleClock() *clock.Clock {
	boot := time.Now()
	return clock.New(func() clock.Reading { return clock.Reading{Wall: time.Now().Round(0), Uptime: time.Since(boot)} })
}

// fakeTimers is the views and the writer of a timerLoop over tokens. A command clears its timer, unless it is refused.
type fakeTimers struct {
	clock *clock.Clock
	began time.Time

	mu       sync.Mutex
	timers   []projections.Timer
	listener func(projections.Applied)
	reads    int
	// fired has "NAME@TIME" for each command that cleared a timer.
	fired []string
	// refusals are the errors of the next commands, and afterRead runs once between a read and its return.
	refusals  []error
	afterRead func()
}

// withTimerLoop runs a test in a bubble. The loop starts when the test calls start.
func withTimerLoop(t *testing.T, test func(t *testing.T, f *fakeTimers, start func())) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fakeTimers{clock: bubbleClock(), began: time.Now()}
		loop := &timerLoop{timerKind: tokenTimers, store: f, sender: f}
		loop.batch = 2
		test(t, f, func() {
			go func() {
				if err := loop.run(t.Context(), zap.NewNop()); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		})
	})
}

func (f *fakeTimers) Clock() *clock.Clock { return f.clock }

func (f *fakeTimers) Listen(listener func(projections.Applied)) func() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listener = listener
	return func() {}
}

func (f *fakeTimers) Timers(_ kinds.Kind, limit int) ([]projections.Timer, error) {
	f.mu.Lock()
	f.reads++
	timers, afterRead := slices.Clone(f.timers[:min(limit, len(f.timers))]), f.afterRead
	f.afterRead = nil
	f.mu.Unlock()
	if afterRead != nil {
		afterRead()
	}
	return timers, nil
}

func (f *fakeTimers) Send(_ context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	expire, _ := request.(*v1.ExpireTokenRequest)
	if len(f.refusals) > 0 {
		err, f.refusals = f.refusals[0], f.refusals[1:]
	}
	if unlessGone(err) != nil || verb != subjects.Expire {
		return err
	}
	f.timers = slices.DeleteFunc(f.timers, func(timer projections.Timer) bool { return timer.Ref == kind.Ref(tenant, expire.GetName()) })
	f.fired = append(f.fired, fmt.Sprint(expire.GetName(), "@", time.Since(f.began)))
	return err
}

// set adds a timer at a time from the test's start, and tells the listener as a commit would.
func (f *fakeTimers) set(name string, at time.Duration) {
	ref, due := kinds.Token.Ref("", name), f.began.Add(at)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timers = append(f.timers, projections.Timer{Ref: ref, Due: due})
	slices.SortStableFunc(f.timers, func(a, b projections.Timer) int { return a.Due.Compare(b.Due) })
	if f.listener != nil {
		f.listener(projections.Applied{Ref: ref, Object: &v1.Token{Status: &v1.TokenStatus{ExpireTime: timestamppb.New(due)}}})
	}
}

// until moves the bubble's clock to a time from the test's start, and returns what has fired and how often the index was read.
func (f *fakeTimers) until(at time.Duration) (fired string, reads int) {
	time.Sleep(time.Until(f.began.Add(at)))
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(f.fired)), " "), f.reads
}

func (f *fakeTimers) expect(t *testing.T, at time.Duration, want string) {
	t.Helper()
	if got, _ := f.until(at); got != want {
		t.Fatalf("after %s these have fired: %q; want %q", at, got, want)
	}
}

func TestEachTimerFiresOnceWhenItIsDue(t *testing.T) {
	withTimerLoop(t, func(t *testing.T, f *fakeTimers, start func()) {
		f.set("a", -time.Hour)
		f.set("b", 5*time.Second)
		f.set("c", time.Hour+time.Second)
		start()
		f.expect(t, 2*time.Hour, "a@0s b@5s c@1h0m1s")
	})
}

func TestOnlyAnEarlierTimerWakesTheLoop(t *testing.T) {
	withTimerLoop(t, func(t *testing.T, f *fakeTimers, start func()) {
		f.set("b", 10*time.Second)
		start()
		_, before := f.until(time.Second)
		f.set("c", 20*time.Second)
		if _, after := f.until(2 * time.Second); after != before {
			t.Errorf("a later timer caused %d reads", after-before)
		}
		f.set("a", 3*time.Second)
		f.expect(t, time.Minute, "a@3s b@10s c@20s")
	})
}

func TestATimerThatTheReadMissesIsNotLate(t *testing.T) {
	withTimerLoop(t, func(t *testing.T, f *fakeTimers, start func()) {
		f.afterRead = func() { f.set("a", time.Second) }
		start()
		f.expect(t, time.Minute, "a@1s")
	})
}

func TestABacklogFiresInBatches(t *testing.T) {
	withTimerLoop(t, func(t *testing.T, f *fakeTimers, start func()) {
		for name := range strings.FieldsSeq("a b c d e") {
			f.set(name, 0)
		}
		start()
		f.expect(t, time.Second, "a@0s b@0s c@10ms d@10ms e@20ms")
	})
}

func TestARefusedTimerIsRetriedWithBackoff(t *testing.T) {
	withTimerLoop(t, func(t *testing.T, f *fakeTimers, start func()) {
		failure := errors.New("the writer is away")
		f.refusals = []error{failure, failure, failure}
		f.set("a", 0)
		start()
		// The delays are 100, 200 and 400 ms, of which jitter takes up to half.
		f.expect(t, 349*time.Millisecond, "")
		if fired, _ := f.until(701 * time.Millisecond); !strings.HasPrefix(fired, "a@") {
			t.Fatal("the timer has not fired")
		}
	})
}

func TestADeletedObjectDelaysNoOtherTimer(t *testing.T) {
	withTimerLoop(t, func(t *testing.T, f *fakeTimers, start func()) {
		f.refusals = []error{kinds.Token.Ref("", "a").NotFound()}
		f.set("a", 0)
		f.set("b", 20*time.Millisecond)
		start()
		f.expect(t, time.Second, "a@0s b@20ms")
	})
}

func TestEachKindKnowsItsEarliestTimer(t *testing.T) {
	soon, late := timestamppb.New(time.Unix(1, 0)), timestamppb.New(time.Unix(2, 0))
	for _, c := range []struct {
		timerKind
		object kinds.Object
	}{
		{actorTimers, &v1.Actor{Status: &v1.ActorStatus{ExpireTime: soon}}},
		{executableTimers, &v1.Executable{Status: &v1.ExecutableStatus{PendingDeadline: soon}}},
		{executableTimers, &v1.Executable{Status: &v1.ExecutableStatus{CollectTime: soon}}},
		{executableTimers, &v1.Executable{Status: &v1.ExecutableStatus{PendingDeadline: late, CollectTime: soon}}},
		{tokenTimers, &v1.Token{Status: &v1.TokenStatus{ExpireTime: soon}}},
		{bundleTimers, &v1.Snapshot{Status: &v1.SnapshotStatus{KeepUntil: soon}}},
	} {
		if got, none := c.due(c.object), c.due(c.kind.New()); !proto.Equal(got, soon) || none != nil {
			t.Errorf("%v is due at %v, and an empty %s at %v", c.object, got, c.kind, none)
		}
	}
}
