package link

import (
	"errors"
	"sync"
	"time"
)

// lease is the time until which the worker may run actors. It counts from when the worker sent the hello or
// the heartbeat that the server answered. The server counts from when it got that, so the worker's count ends first.
type lease struct {
	// freeze stops the actors.
	freeze func()

	// mu keeps a lapse and a join apart, each with what it does to the agent.
	mu     sync.Mutex
	expiry time.Time
	timer  *time.Timer
	lapsed bool
	// hangUp ends the session that began the lease.
	hangUp func()
}

func newLease(freeze func()) *lease {
	l := &lease{freeze: freeze}
	l.timer = time.AfterFunc(time.Hour, l.expire)
	l.timer.Stop()
	return l
}

// begin starts the lease of a new session, if resume, which lets the actors run, succeeds.
func (l *lease) begin(expiry time.Time, resume func() error, hangUp func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(expiry) {
		return errors.New("the join took longer than a lease")
	}
	if err := resume(); err != nil {
		return err
	}
	l.expiry, l.lapsed, l.hangUp = expiry, false, hangUp
	l.timer.Reset(time.Until(expiry))
	return nil
}

// renew cannot end a lapse. Only a new join can, since that says which attempts are still current.
func (l *lease) renew(expiry time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lapsed && time.Now().Before(l.expiry) {
		l.expiry = expiry
		l.timer.Reset(time.Until(expiry))
	}
}

func (l *lease) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapsed || time.Now().Before(l.expiry) {
		return
	}
	l.lapsed = true
	l.freeze()
	l.hangUp()
}

func (l *lease) stop() { l.timer.Stop() }
