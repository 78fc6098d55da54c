// Package clock keeps log time: the one clock that stamps commits and runs the timers on them.
//
// Log time advances with the machine's uptime, so a wall clock that is set wrong and put right does not
// affect it. It follows a wall clock that stays different: forwards in one step, and backwards by running slow.
package clock

import (
	"context"
	"sync"
	"time"
)

// Source reads a machine's clocks.
type Source func() Reading

// Clock is safe for concurrent use.
type Clock struct {
	source Source

	mu    sync.Mutex
	state State
	// updated is the last update by the runtime's clock, which timers run on.
	updated time.Time
	// leapt is closed and replaced when log time has left the runtime's clock behind.
	leapt chan struct{}
	// following is set once a writer has been heard, and aheadSince while each report of its time is behind this clock.
	following  bool
	aheadSince *time.Duration
}

// New returns a clock that starts at the wall clock's time.
func New(source Source) *Clock {
	now := source()
	return Resume(source, State{Reading: now, Time: now.Wall, SettlingSince: now.Uptime})
}

// Resume returns a clock that goes on from a state of the same boot, as if it had never stopped.
func Resume(source Source, state State) *Clock {
	return &Clock{source: source, state: state, updated: time.Now(), leapt: make(chan struct{})}
}

// update takes a reading, and then lets adjust change the state.
func (c *Clock) update(adjust func(*State)) State {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, updated := c.state.Time, time.Now()
	c.state = c.state.advance(c.source())
	adjust(&c.state)
	if c.state.Time.Sub(before)-updated.Sub(c.updated) > Tolerance {
		close(c.leapt)
		c.leapt = make(chan struct{})
	}
	c.updated = updated
	return c.state
}

// Read returns the present state.
func (c *Clock) Read() State { return c.update(func(*State) {}) }

// Now returns log time, in whole microseconds.
func (c *Clock) Now() time.Time { return c.Read().Time.Truncate(time.Microsecond) }

// Reach makes log time go on from a commit's time, if that is later.
func (c *Clock) Reach(committed time.Time) {
	c.mu.Lock()
	behind := c.state.Time.Before(committed)
	c.mu.Unlock()
	if !behind {
		return
	}
	c.update(func(s *State) {
		if s.Time.Before(committed) {
			s.Time = committed
		}
	})
}

// Step moves log time forward to a wall clock that is ahead and has settled, and returns the time before. Only the writer calls it.
func (c *Clock) Step() (from time.Time, stepped bool) {
	c.update(func(s *State) {
		if skew := s.Skew(); skew.Offset > 0 && skew.Settled {
			from, stepped, s.Time = s.Time.Truncate(time.Microsecond), true, s.Wall
		}
	})
	return from, stepped
}

// Follow takes the time that another server reports as the writer, so that a failover does not change log time.
// It never goes back beyond committed, which is the time of the last commit.
func (c *Clock) Follow(reported, committed time.Time) {
	// A report may have been under way for long, so it sets the clock back only if those after it agree.
	const confirmTime = time.Second
	if reported.Before(committed) {
		reported = committed
	}
	c.update(func(s *State) {
		switch lead := s.Time.Sub(reported); {
		case lead <= 0:
			s.Time, c.aheadSince = reported, nil
		case lead <= 2*Tolerance:
			c.aheadSince = nil
		case !c.following || c.aheadSince != nil && s.Uptime-*c.aheadSince >= confirmTime:
			s.Time, c.aheadSince = reported, nil
		case c.aheadSince == nil:
			c.aheadSince = new(s.Uptime)
		}
		// The writer's time outranks this machine's wall clock, however long that has differed.
		c.following, s.SettlingSince = true, s.Uptime
	})
}

// Wait returns once log time has reached due, wake has a value, or ctx has ended. The zero time is never reached.
// A machine's sleep shortens the wait at the next reading, which anyone may take.
func (c *Clock) Wait(ctx context.Context, due time.Time, wake <-chan struct{}) {
	for {
		var (
			timer <-chan time.Time
			leapt <-chan struct{}
		)
		if !due.IsZero() {
			c.mu.Lock()
			leapt = c.leapt
			c.mu.Unlock()
			left := due.Sub(c.Now())
			if left <= 0 {
				return
			}
			timer = time.After(left)
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
			return
		case <-timer:
		case <-leapt:
		}
	}
}
