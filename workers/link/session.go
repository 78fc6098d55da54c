package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/protocol"
)

// session is one connection to the server, from the hello to its end.
type session struct {
	*Link
	conn   protocol.WorkerConn
	hangUp context.CancelFunc
	// leaseLength comes with the welcome.
	leaseLength time.Duration

	mu sync.Mutex
	// unanswered has the time at which each heartbeat was sent, by its number.
	unanswered map[uint64]time.Time
}

// runSession returns the error that ended the session, which is never nil.
func (l *Link) runSession(ctx context.Context) (joined bool, _ error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	dialing, cancel := context.WithTimeout(ctx, l.dialTimeout)
	conn, err := l.config.Transport.Dial(dialing)
	cancel()
	if err != nil {
		return false, err
	}
	defer conn.Close(protocol.Aborted)

	s := &session{Link: l, conn: conn, hangUp: hangUp, unanswered: map[uint64]time.Time{}}
	if err := s.join(ctx); err != nil {
		return false, err
	}
	l.connected.Store(true)
	defer l.connected.Store(false)
	l.joined.reach()
	l.dialTimeout = min(protocol.JoinTimeout, max(s.leaseLength/heartbeatsPerLease, backoff.Max))
	go func() {
		if s.sendLoop(ctx) != nil {
			hangUp()
		}
	}()
	return true, conn.Dispatch(ctx, s.leaseLength/2, s.apply)
}

// join says hello, and collects the assignments up to the welcome.
func (s *session) join(ctx context.Context) error {
	hello := proto.CloneOf(s.config.Hello)
	hello.Protocol, hello.Registration.Leaving = protocol.Version, s.leaving.isReached()
	asked := time.Now()
	if err := s.conn.Send(ctx, &v1.LinkUp{Message: &v1.LinkUp_Hello{Hello: hello}}, protocol.JoinTimeout); err != nil {
		return err
	}
	var assignments agent.Assignments
	for {
		down, err := s.conn.Receive(ctx, protocol.JoinTimeout)
		if err != nil {
			return err
		}
		switch m := down.GetMessage().(type) {
		case *v1.LinkDown_Refusal:
			return m.Refusal
		case *v1.LinkDown_Actor:
			assignments.Actors = append(assignments.Actors, m.Actor)
		case *v1.LinkDown_Executable:
			assignments.Executables = append(assignments.Executables, m.Executable)
		case *v1.LinkDown_Welcome:
			assignments.Host, s.leaseLength = m.Welcome.GetHost(), m.Welcome.GetLease().AsDuration()
			resume := func() error { return s.sync(m.Welcome, assignments) }
			if s.config.Embedded {
				return resume()
			}
			return s.lease.begin(asked.Add(s.leaseLength), resume, s.hangUp)
		}
	}
}

// sync binds the worker to the server's log, and gives the agent its assignments.
func (s *session) sync(welcome *v1.LinkWelcome, assignments agent.Assignments) error {
	s.config.Hello.LogId = welcome.GetLogId()
	if err := errors.Join(s.config.Joined(welcome), s.config.Agent.Sync(assignments)); err != nil {
		return apierr.New(v1.Error_INTERNAL, "the worker's data directory cannot be used: %v", err)
	}
	return nil
}

// apply takes a message that follows the welcome. For the embedded worker it runs in the server's writer.
func (s *session) apply(down *v1.LinkDown) {
	switch m := down.GetMessage().(type) {
	case *v1.LinkDown_Actor:
		s.config.Agent.Assign(m.Actor, down.GetTraceparent())
	case *v1.LinkDown_Executable:
		s.config.Agent.AssignExecutable(m.Executable)
	case *v1.LinkDown_TenantDeleted:
		s.config.Agent.TenantDeleted()
	case *v1.LinkDown_SnapshotExpired:
		s.config.Agent.SnapshotExpired(m.SnapshotExpired)
	case *v1.LinkDown_Drained:
		s.drained.reach()
	case *v1.LinkDown_Heartbeat:
		s.mu.Lock()
		sent, known := s.unanswered[m.Heartbeat]
		delete(s.unanswered, m.Heartbeat)
		s.mu.Unlock()
		if known {
			s.lease.renew(sent.Add(s.leaseLength))
		}
	}
}

// sendLoop sends the heartbeats and the steps of a shutdown. It returns nil once it has said that the worker has left.
func (s *session) sendLoop(ctx context.Context) error {
	var heartbeatDue <-chan time.Time
	if !s.config.Embedded {
		heartbeatDue = time.Tick(s.leaseLength / heartbeatsPerLease)
	}
	leaving := s.leaving.reached
	for number := uint64(1); ; number++ {
		up := &v1.LinkUp{}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.left.reached:
			return s.conn.Send(ctx, &v1.LinkUp{Message: &v1.LinkUp_Left{Left: true}}, s.leaseLength)
		case <-leaving:
			up.Message = &v1.LinkUp_Leaving{Leaving: true}
			leaving = nil // once in each session
		case <-heartbeatDue:
			up.Message = &v1.LinkUp_Heartbeat{Heartbeat: number}
			s.mu.Lock()
			s.unanswered[number] = time.Now()
			s.mu.Unlock()
		}
		if err := s.conn.Send(ctx, up, s.leaseLength); err != nil {
			return err
		}
	}
}
