package clock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roost/roost/proto/sys/clock"
)

const day = 24 * time.Hour

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// machine has a clock on readings that a test sets.
type machine struct {
	*clock.Clock
	t       *testing.T
	reading clock.Reading
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, reading: clock.Reading{Wall: start, Uptime: time.Minute}}
	m.Clock = clock.New(m.read)
	return m
}

func (m *machine) read() clock.Reading { return m.reading }

func (m *machine) pass(duration time.Duration) {
	m.reading.Uptime += duration
	m.jump(duration)
}

func (m *machine) jump(by time.Duration) {
	m.reading.Wall = m.reading.Wall.Add(by)
	m.Read()
}

// expect gives the writer its chance to step, and then checks log time.
func (m *machine) expect(sinceStart time.Duration) {
	m.t.Helper()
	m.Step()
	if got := m.Now().Sub(start); got != sinceStart {
		m.t.Fatalf("log time is %s after the start, want %s", got, sinceStart)
	}
}

func TestAJumpThatIsPutRightLeavesNoTrace(t *testing.T) {
	for _, by := range []time.Duration{day, -day, 2 * time.Second} {
		m := newMachine(t)
		m.jump(by)
		m.pass(59 * time.Minute)
		m.expect(59 * time.Minute)
		m.jump(-by)
		m.pass(day)
		m.expect(day + 59*time.Minute)
		if state := m.Read(); state.LastJump.By != -by || state.Skew() != (clock.Skew{}) {
			t.Errorf("after a jump by %s: %+v", by, state)
		}
	}
}

func TestASleepIsTimeThatHasPassed(t *testing.T) {
	m := newMachine(t)
	m.pass(day)
	m.expect(day)
	if jump := m.Read().LastJump; jump.By != 0 {
		t.Errorf("it counts as a jump: %+v", jump)
	}
}

func TestSmallCorrectionsAreFollowed(t *testing.T) {
	m := newMachine(t)
	m.jump(time.Second / 2)
	m.expect(time.Second / 2)
	m.jump(-time.Second / 2)
	m.expect(time.Second / 2)
	m.pass(10 * time.Second)
	m.expect(10 * time.Second)
}

func TestEachJumpStartsTheWaitForAStepAgain(t *testing.T) {
	m := newMachine(t)
	m.jump(day)
	m.pass(clock.SettleTime / 2)
	m.jump(day)
	m.pass(clock.SettleTime / 2)
	m.expect(clock.SettleTime)
	m.pass(clock.SettleTime / 2)
	m.expect(2*day + 3*clock.SettleTime/2)
}

func TestAClockThatStaysBehindIsWaitedForSlowly(t *testing.T) {
	m := newMachine(t)
	m.jump(-day)
	m.pass(clock.SettleTime + 20*time.Second)
	m.expect(clock.SettleTime + 19*time.Second)
	m.pass(21 * day)
	m.expect(m.reading.Wall.Sub(start))
}

func TestLogTimeGoesOnFromALaterCommit(t *testing.T) {
	m := newMachine(t)
	m.Reach(start.Add(day))
	m.pass(time.Second)
	m.Reach(start)
	m.expect(day + time.Second)
}

func TestAResumedClockCountsTheDowntimeAndNotTheJump(t *testing.T) {
	m := newMachine(t)
	saved := m.Read()
	m.pass(time.Minute)
	m.jump(day)
	m.Clock = clock.Resume(m.read, saved)
	m.expect(time.Minute)
}

func TestAFollowerKeepsTheWritersTime(t *testing.T) {
	m := newMachine(t)
	m.Follow(start.Add(-day), time.Time{})
	m.expect(-day)
	m.pass(2 * clock.SettleTime)
	writer := start.Add(2*clock.SettleTime - day)
	m.Follow(writer, time.Time{})
	m.expect(writer.Sub(start))

	// One late report does not set it back, but reports that go on agreeing do, as far as the last commit.
	m.Follow(writer.Add(-time.Hour), time.Time{})
	m.expect(writer.Sub(start))
	m.pass(time.Second)
	m.Follow(writer.Add(-time.Hour), writer.Add(-time.Minute))
	m.expect(writer.Sub(start) - time.Minute)
}

func TestUntilReadsACallersTime(t *testing.T) {
	for _, c := range []struct {
		skew         clock.Skew
		moment, want time.Duration
	}{
		{clock.Skew{}, time.Hour, time.Hour},
		{clock.Skew{Offset: day}, time.Hour, time.Hour},
		{clock.Skew{Offset: -day}, time.Hour, time.Hour},
		{clock.Skew{Offset: -day}, time.Hour - day, time.Hour},
		{clock.Skew{Offset: -day, Settled: true}, time.Hour - day, 57 * time.Minute},
		{clock.Skew{Offset: -time.Minute, Settled: true}, day, day},
	} {
		if got := c.skew.Until(start, start.Add(c.moment)); got != c.want {
			t.Errorf("%+v: a moment %s after log time is in %s, want %s", c.skew, c.moment, got, c.want)
		}
	}
}

func TestAWaitEndsWhenTheMachineHasSleptThroughIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan struct{}, 1)
		go func() {
			m.Wait(ctx, start.Add(time.Hour), nil)
			ended <- struct{}{}
		}()
		synctest.Wait()
		m.jump(day)
		synctest.Wait()
		if len(ended) != 0 {
			t.Fatal("a jump has ended the wait")
		}
		m.pass(time.Hour)
		synctest.Wait()
		if len(ended) != 1 {
			t.Fatal("the wait goes on")
		}
	})
}
