package diskguard

import (
	"testing"
	"time"
)

const mib = 1 << 20

// machine has a minimum of 100 MiB.
type machine struct {
	*Guard
	now          time.Time
	free, cached int64
}

func newMachine(free int64) *machine {
	m := &machine{free: free, now: time.Unix(1, 0)}
	m.Guard = New(Config{MinimumBytes: 100 * mib, Free: func() (int64, error) { return m.free, nil }, Reclaim: func() bool {
		dropped := min(m.cached, 10*mib)
		m.free, m.cached = m.free+dropped, m.cached-dropped
		return dropped > 0
	}})
	return m
}

// writer adds so much in each step, to its directory or else to one file outside that.
type writer struct {
	size, step      int64
	outside, killed bool
}

func (w *writer) HasExited() bool { return w.killed }
func (w *writer) Kill()           { w.killed = true }

func (w *writer) OpenFiles() map[uint64]int64 { return map[uint64]int64{1: w.size} }

func (w *writer) DirectoryBytes() int64 {
	if w.outside {
		return 0
	}
	return w.size
}

func (m *machine) run(steps int, apart time.Duration, writers ...*writer) {
	for _, w := range writers {
		m.Watch(w)
	}
	for range steps {
		for _, w := range writers {
			if !w.killed {
				w.size, m.free = w.size+w.step, m.free-w.step
			}
		}
		m.now = m.now.Add(apart)
		m.check(m.now)
	}
}

func TestOnlyTheProgramThatFillsTheDiskIsKilled(t *testing.T) {
	for _, outside := range []bool{false, true} {
		m := newMachine(1000 * mib)
		large, hog := &writer{size: 5000 * mib, step: 1 << 10}, &writer{step: 4 * mib, outside: outside}
		m.run(1000, 10*time.Millisecond, large, hog)
		if !hog.killed || large.killed || m.free < 150*mib || m.free > 200*mib {
			t.Errorf("%+v and %+v leave %d MiB", hog, large, m.free/mib)
		}
	}
}

func TestSeveralInTurnLeaveTheMinimum(t *testing.T) {
	m := newMachine(400 * mib)
	for range 3 {
		hog := &writer{step: mib}
		if m.run(400, 10*time.Millisecond, hog); !hog.killed || m.free < 100*mib {
			t.Fatalf("%+v leaves %d MiB", hog, m.free/mib)
		}
	}
}

func TestASlowWriterIsKilledBeforeTheDiskIsFull(t *testing.T) {
	m, slow := newMachine(400*mib), &writer{step: 100 << 10}
	if m.run(5000, time.Second, slow); !slow.killed || m.free < 100*mib {
		t.Errorf("%+v leaves %d MiB", slow, m.free/mib)
	}
}

func TestNoProgramPaysForAnothersFile(t *testing.T) {
	m, logging := newMachine(400*mib), &writer{step: 100}
	m.Watch(logging)
	for m.free > 0 {
		logging.size, m.free = logging.size+logging.step, m.free-mib
		m.now = m.now.Add(time.Second)
		m.check(m.now)
	}
	if logging.killed {
		t.Error("it was killed")
	}
}

func TestTheCacheGoesFirst(t *testing.T) {
	m, w := newMachine(250*mib), &writer{step: mib}
	m.cached = 300 * mib
	if m.run(300, 10*time.Millisecond, w); w.killed || m.cached != 50*mib {
		t.Errorf("%+v, with %d MiB cached", w, m.cached/mib)
	}
}
