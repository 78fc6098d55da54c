// Package link is the worker's end of the session with its server, and runs on a worker. A Link joins, passes
// assignments to the agent, keeps the lease, and drains the worker at a shutdown. Remote is the transport
// to a server in another process. Package fleet is the other end.
package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/protocol"
)

// heartbeatsPerLease leaves room for several to be lost.
const heartbeatsPerLease = 6

// backoff spaces the tries to join, and the tries of a call.
var backoff = retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}

// Agent is what a link needs of the worker's agent.
type Agent interface {
	// Sync gives all the worker's assignments, at each join. It ends a lapse.
	Sync(agent.Assignments) error
	// Lapse freezes the actors, since the lease has run out.
	Lapse()

	// These pass on one change each, and must not block.
	Assign(actor *v1.Actor, traceparent string)
	AssignExecutable(*v1.Executable)
	TenantDeleted()
	SnapshotExpired(*v1.SnapshotSpec)

	HasPrograms() bool
	StopRuns(context.Context) error
}

// Config is what a link works with.
type Config struct {
	Transport protocol.Transport
	Agent     Agent
	Hello     *v1.LinkHello
	// Joined is called at each join, before the agent gets its assignments.
	Joined func(*v1.LinkWelcome) error
	// Embedded is for the worker inside a single server. It lives and dies with that server, so it
	// needs no lease, and has only one session.
	Embedded bool
	// Clustered is set if another server may take the place of one that is away.
	Clustered bool
	// Successor waits until an earlier worker of its name is lost, where another worker would give up.
	Successor bool
	// RetryDelay is the wait after so many failed tries to join, counted from 0. Nil means a backoff with jitter.
	RetryDelay func(failures int) time.Duration
	Logger     *zap.Logger
}

// Link keeps a worker joined, and freezes its actors whenever its lease has run out.
type Link struct {
	config Config
	lease  *lease
	stop   context.CancelFunc
	// dialTimeout shrinks with the lease, so that a server which hangs leaves time for another.
	dialTimeout time.Duration
	connected   atomic.Bool
	// triedSinceLeaving is set once a try to join that began after the start of the shutdown has ended.
	triedSinceLeaving atomic.Bool

	// The milestones of a link, in their usual order. Drained comes from the server.
	joined, leaving, drained, left, done milestone
	// err is set before done.
	err error
}

// milestone is a channel that closes when something has first happened.
type milestone struct {
	reached chan struct{}
	reach   func()
}

func newMilestone() milestone {
	reached := make(chan struct{})
	return milestone{reached, sync.OnceFunc(func() { close(reached) })}
}

func (m milestone) isReached() bool { return waits.IsClosed(m.reached) }

// Start joins the server, and again whenever the session breaks. The caller must close the link.
func Start(config Config) *Link {
	if config.RetryDelay == nil {
		config.RetryDelay = backoff.Delay
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Link{
		config: config, stop: stop, dialTimeout: protocol.JoinTimeout,
		joined: newMilestone(), leaving: newMilestone(), drained: newMilestone(), left: newMilestone(), done: newMilestone(),
	}
	l.lease = newLease(func() {
		config.Agent.Lapse()
		config.Logger.Warn("the lease has run out, so the actors are frozen until the server answers")
	})
	go func() {
		defer l.done.reach()
		defer l.lease.stop()
		l.err = l.run(ctx)
	}()
	return l
}

// Joined closes once the agent has had its assignments for the first time.
func (l *Link) Joined() <-chan struct{} { return l.joined.reached }

// Done closes once the worker has left, the link is closed, or the server has refused the worker for good.
func (l *Link) Done() <-chan struct{} { return l.done.reached }

// Err returns the server's refusal, if there was one. It may be called once Done has closed.
func (l *Link) Err() error { return l.err }

// Close drops the session without a word to the server.
func (l *Link) Close() {
	l.stop()
	<-l.done.reached
}

// run has one session after another.
func (l *Link) run(ctx context.Context) error {
	lastLogged := ""
	for failures := 0; ; failures++ {
		// A shutdown that begins during this try cuts the next delay short: the server may be back, and drain waits to know.
		shutdownBegins := l.leaving.reached
		if l.leaving.isReached() {
			shutdownBegins = nil
		}
		joined, err := l.runSession(ctx)
		l.triedSinceLeaving.Store(shutdownBegins == nil)
		if ctx.Err() != nil || errors.Is(err, protocol.ErrFinished) && l.left.isReached() {
			return nil //nolint:nilerr // the session was meant to end
		}
		if !l.mayRetry(err) {
			return err
		}
		l.config.Transport.FailOver()
		if joined {
			failures, lastLogged = 0, ""
		}
		if err.Error() != lastLogged {
			lastLogged = err.Error()
			l.config.Logger.Warn("not connected to the server; trying again", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-shutdownBegins:
		case <-time.After(l.config.RetryDelay(failures)):
		}
	}
}

// mayRetry reports whether another session may succeed where one has ended with err.
func (l *Link) mayRetry(err error) bool {
	if l.config.Embedded {
		return false
	}
	refusal, refused := errors.AsType[*v1.Error](err)
	code := refusal.GetCode()
	return !refused || code == v1.Error_UNAVAILABLE || code == v1.Error_ALREADY_EXISTS && l.config.Successor
}
