package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/protocol/report"
)

// maxBacklog is how many events may wait for a worker. Past that it has to join again.
const maxBacklog = 16384

// membership is what differs between the session of the embedded worker and that of a worker with a lease.
type membership interface {
	// hear notes a sign of life, and reports whether the session is still the worker's current one.
	hear(*session) bool
	// mayRenew reports whether a heartbeat may be answered.
	mayRenew(context.Context) bool
	// drain has the worker's actors suspended, and reports whether they already are.
	drain(context.Context, *session) (drained bool, err error)
	// leave takes note that the worker has shut down.
	leave(context.Context, *session) error
}

// session is the server's end of one connection of a worker, over either transport.
type session struct {
	name         string
	registration *v1.RegisterWorkerRequest
	// serves reports whether the worker may hear of a tenant's objects.
	serves func(tenant string) bool
	// lease bounds each wait for the worker. It is 0 for the embedded one.
	lease time.Duration
	conn  protocol.ServerConn
	end   context.CancelFunc
	views Views
	// sender sends the worker's commands.
	sender report.Sender
	// notify says that the backlog has grown.
	notify chan struct{}

	mu      sync.Mutex
	backlog []projections.Applied
	// inline is set once the writer sends each change itself, which it can over a connection that never blocks.
	inline bool

	// These belong to whoever sends the changes.
	//
	// position is where the log stood when the assignments were read. They hold the effect of all events up to it.
	position uint64
	// assigned has the uids of the actors that concerned the worker when it last heard of them.
	assigned map[string]bool
}

// assignments are all that the log places on a worker.
type assignments struct {
	actors      []*v1.Actor
	executables []*v1.Executable
}

// open reads the assignments, and then registers the worker. In this order, whatever is placed on the worker
// because it registered arrives as a change, and is not taken for work that an earlier process may have begun.
func (s *session) open(ctx context.Context) (found assignments, err error) {
	s.position, err = s.views.ReadAt(func(state views.State) {
		found = assignments{state.ActorsOn(s.name), state.ExecutablesKeptBy(s.name)}
	})
	if err != nil {
		return found, err
	}
	return found, s.register(ctx)
}

func (s *session) register(ctx context.Context) error {
	return s.sender.Send(ctx, "", kinds.Worker, subjects.Register, s.registration)
}

// welcome ends a join: it sends the assignments, and the welcome after them.
func (s *session) welcome(ctx context.Context, found assignments, welcome *v1.LinkWelcome) error {
	s.assigned = map[string]bool{}
	for _, actor := range found.actors {
		s.assigned[actor.GetMetadata().GetUid()] = true
		if err := s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Actor{Actor: actor}}); err != nil {
			return err
		}
	}
	for _, run := range found.executables {
		run.Status.EffectiveEnv = nil
		if err := s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Executable{Executable: run}}); err != nil {
			return err
		}
	}
	return s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Welcome{Welcome: welcome}})
}

// refuse ends a join that has failed. An error that may pass becomes UNAVAILABLE, after which a worker tries again.
func (s *session) refuse(ctx context.Context, err error) {
	refusal := apierr.From(err)
	switch refusal.GetCode() {
	case v1.Error_INVALID_ARGUMENT, v1.Error_ALREADY_EXISTS, v1.Error_FAILED_PRECONDITION:
	default:
		refusal = &v1.Error{Code: v1.Error_UNAVAILABLE, Message: refusal.GetMessage()}
	}
	_ = s.conn.Send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Refusal{Refusal: refusal}}, protocol.JoinTimeout) // the worker may have gone
	s.conn.Close(protocol.Refused)
}

func (s *session) send(ctx context.Context, down *v1.LinkDown) error {
	return s.conn.Send(ctx, down, s.lease)
}

// run serves a worker that has been welcomed, until the session ends.
func (s *session) run(ctx context.Context, m membership) {
	var receiving sync.WaitGroup
	defer receiving.Wait()
	receiving.Go(func() {
		defer s.end()
		s.receiveLoop(ctx, m)
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.notify:
		}
		s.mu.Lock()
		events := s.backlog
		s.backlog = nil
		s.mu.Unlock()
		s.sendChanges(ctx, events...)
	}
}

// observe runs in the writer, so it never waits for the worker.
func (s *session) observe(event projections.Applied) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.inline:
		s.sendChanges(context.Background(), event)
	case len(s.backlog) == maxBacklog:
		s.end()
	default:
		event.Wire, event.Event = nil, nil // the backlog need not keep these alive
		s.backlog = append(s.backlog, event)
		signal(s.notify)
	}
}

// goInline sends the backlog, and has the writer send each later change. So the worker knows of a change before its command is answered.
func (s *session) goInline(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendChanges(ctx, s.backlog...)
	s.backlog, s.inline = nil, true
}

// sendChanges ends the session if the worker misses one.
func (s *session) sendChanges(ctx context.Context, events ...projections.Applied) {
	for _, event := range events {
		down := s.messageFor(event)
		if down != nil && s.send(ctx, down) != nil {
			s.end()
			return
		}
	}
}

// receiveLoop answers the worker's messages. Silence for half a lease ends it.
func (s *session) receiveLoop(ctx context.Context, m membership) {
	for {
		up, err := s.conn.Receive(ctx, s.lease/2)
		if err != nil || !m.hear(s) {
			return
		}
		switch {
		case up.GetLeft():
			if m.leave(ctx, s) == nil {
				s.conn.Close(protocol.Finished)
			}
			return
		case up.GetLeaving():
			var drained bool
			if drained, err = m.drain(ctx, s); drained {
				err = s.send(ctx, drainedMessage())
			}
		case m.mayRenew(ctx):
			err = s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Heartbeat{Heartbeat: up.GetHeartbeat()}})
		default:
			return
		}
		if err != nil {
			return
		}
	}
}

// signal wakes whoever waits on a channel with room for one, unless that is already due.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
