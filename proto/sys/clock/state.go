package clock

import "time"

const (
	// Tolerance is how far the wall clock may differ from log time and still count as the same.
	Tolerance = time.Second
	// SettleTime is how long a wall clock that differs by more must run steadily before log time follows it.
	SettleTime = time.Hour
	// While log time lets the wall clock catch up, it loses one part in slewDivisor.
	slewDivisor = 20
)

// Reading is what a machine's two clocks say at one moment.
type Reading struct {
	Wall time.Time `json:"wall"`
	// Uptime counts from the machine's boot, its sleeps included. Nobody can set it.
	Uptime time.Duration `json:"uptime"`
}

// Jump is a sudden change of the wall clock.
type Jump struct {
	// By is negative for a jump backwards.
	By time.Duration `json:"by"`
	// At is the log time at which it was noticed.
	At time.Time `json:"at"`
}

// State is a clock as of one reading. A clock can go on from it until the machine boots again.
type State struct {
	Reading
	// Time is log time.
	Time time.Time `json:"time"`
	// SettlingSince is the uptime from which SettleTime is counted.
	SettlingSince time.Duration `json:"settlingSince"`
	LastJump      Jump          `json:"lastJump"`
}

// Skew is how the wall clock differs from log time.
type Skew struct {
	// Offset is how far the wall clock is ahead, or behind if negative. It is 0 within Tolerance.
	Offset time.Duration
	// Settled is set once the wall clock has run steadily for SettleTime.
	Settled bool
}

// Skew compares the wall clock with log time.
func (s State) Skew() Skew {
	offset := s.Wall.Sub(s.Time)
	if offset.Abs() <= Tolerance {
		return Skew{}
	}
	return Skew{Offset: offset, Settled: s.settledFor() >= 0}
}

func (s State) settledFor() time.Duration { return s.Uptime - s.SettlingSince - SettleTime }

// advance moves log time on by the uptime that has passed. It never moves it back, nor forward by a jump.
func (s State) advance(next Reading) State {
	elapsed := max(0, next.Uptime-s.Uptime)
	s.Time = s.Time.Add(elapsed)
	if by := next.Wall.Sub(s.Wall.Add(elapsed)); by.Abs() > Tolerance {
		s.LastJump, s.SettlingSince = Jump{By: by, At: s.Time}, next.Uptime
	}
	s.Reading = next
	switch lead := s.Time.Sub(s.Wall); {
	case lead < -Tolerance:
		// Only Step closes this gap, since the writer has to account for it.
	case lead <= 0:
		s.Time = s.Wall
	case lead <= Tolerance:
		s.Time = s.Time.Add(-min(lead, elapsed/slewDivisor))
	default:
		s.Time = s.Time.Add(-min(lead, min(elapsed, max(0, s.settledFor()))/slewDivisor))
	}
	return s
}

// Until returns how much log time passes from now to a moment that a caller has named.
//
// While log time is ahead, callers mean the wall clock. Before that has settled it may be the
// one that is wrong, so it then counts only for a moment that log time has already passed.
func (s Skew) Until(now, moment time.Time) time.Duration {
	if s.Offset >= 0 || !s.Settled && moment.After(now) {
		return moment.Sub(now)
	}
	wait := moment.Sub(now.Add(s.Offset))
	if s.Settled {
		wait -= min(-s.Offset, wait/slewDivisor)
	}
	return wait
}
