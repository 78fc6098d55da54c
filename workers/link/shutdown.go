package link

import (
	"context"
	"errors"
	"time"
)

const (
	// electionTimeout is how long a worker that is shutting down waits for a cluster to have a writer again.
	electionTimeout = 5 * time.Second
	// leaveTimeout is how long a worker that has nothing left tries to say that it is gone. A server that
	// does not hear it finds out by the lease.
	leaveTimeout = 3 * time.Second
	// drainPoll is how often a worker that drains checks whether it still has a server.
	drainPoll = 20 * time.Millisecond
)

// The time for a shutdown can run out in either of its steps.
var (
	ErrDrainTimeout = errors.New("not all actors were suspended in time; their data stays on the worker")
	ErrStopTimeout  = errors.New("not all executables stopped in time")
)

var errNoServer = errors.New("the server cannot be reached, so the actors' data stays on the worker")

// Shutdown has the server suspend the worker's actors. Then it stops the executables, which actors may
// need to the last, and tells the server that the worker is gone. Ctx bounds all of that.
func (l *Link) Shutdown(ctx context.Context) error {
	if err := l.drain(ctx); err != nil {
		if !l.config.Agent.HasPrograms() {
			return nil
		}
		return err
	}
	if l.config.Agent.StopRuns(ctx) != nil {
		return ErrStopTimeout
	}
	l.left.reach()
	select {
	case <-l.done.reached:
		return l.err
	case <-ctx.Done():
	case <-time.After(leaveTimeout):
	}
	return nil
}

// drain returns once the server has suspended the worker's actors. A server that is away gets one more try.
// If there are programs to save, and the server is one of a cluster or was there when the drain began, it gets electionTimeout.
func (l *Link) drain(ctx context.Context) error {
	l.leaving.reach()
	waitsForServer := l.config.Clustered && l.config.Agent.HasPrograms()
	deadline := time.Now().Add(electionTimeout)
	for tick := time.Tick(drainPoll); !l.drained.isReached(); {
		connected := l.connected.Load()
		if connected && l.config.Agent.HasPrograms() {
			waitsForServer, deadline = true, time.Now().Add(electionTimeout)
		}
		if !connected && (time.Now().After(deadline) || !waitsForServer && l.triedSinceLeaving.Load()) {
			return errNoServer
		}
		select {
		case <-ctx.Done():
			return ErrDrainTimeout
		case <-l.drained.reached:
		case <-tick:
		}
	}
	return nil
}
