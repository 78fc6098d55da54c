package fleet

import (
	"cmp"
	"context"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/link"
	"github.com/roost/roost/workers/protocol/report"
)

// maxBehind is how many events may wait for a worker. Past that it has to join again.
const maxBehind = 16384

// session is one connection of a worker.
type session struct {
	fleet  *Fleet
	name   string
	caller access.Caller
	conn   *websocket.Conn
	hello  *v1.LinkHello
	entry  *v1.PeerIngresses_Entry
	end    context.CancelFunc
	events chan projections.Applied
	// answers has those to heartbeats.
	answers chan *v1.LinkDown

	// position is that of the standing. Earlier events are in it.
	position uint64
	// told has the uids of the actors that concerned the worker when it last heard of them.
	told map[string]bool
}

func newSession(fleet *Fleet, name string, conn *websocket.Conn, hello *v1.LinkHello, end context.CancelFunc) *session {
	return &session{
		fleet: fleet, name: name, conn: conn, hello: hello, end: end,
		events: make(chan projections.Applied, maxBehind), answers: make(chan *v1.LinkDown, 16), told: map[string]bool{},
	}
}

// limitTo gives the worker the tenants of its token, whatever it has declared itself.
func (s *session) limitTo(caller access.Caller) {
	s.caller = caller
	if registration := s.hello.GetRegistration(); registration != nil {
		registration.Spec = cmp.Or(registration.GetSpec(), &v1.WorkerSpec{})
		registration.Spec.Tenants, registration.Spec.TenantUids = caller.Token().GetSpec().GetTenants(), caller.Token().GetStatus().GetTenantUids()
	}
}

// observe runs in the writer.
func (s *session) observe(event projections.Applied) {
	event.Wire, event.Event = nil, nil
	select {
	case s.events <- event:
	default:
		s.end()
	}
}

// open reads the standing before it registers the worker, so that what is placed on
// it from then on comes as news, and not as something an earlier process may have begun.
func (s *session) open(ctx context.Context, host string) (err error) {
	var (
		actors []*v1.Actor
		runs   []*v1.Executable
	)
	config := s.fleet.config
	if s.position, err = config.Store.ReadAt(func(state views.State) { actors, runs = state.ActorsOn(s.name), state.ExecutablesKeptBy(s.name) }); err != nil {
		return err
	}
	err = s.register(ctx)
	for i := 0; i < len(actors) && err == nil; i++ {
		s.told[actors[i].GetMetadata().GetUid()] = true
		err = s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Actor{Actor: actors[i]}})
	}
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i].Status.EffectiveEnv = nil
		err = s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Executable{Executable: runs[i]}})
	}
	if err != nil {
		return err
	}
	welcome := &v1.LinkWelcome{Lease: durationpb.New(config.Lease), LogId: config.Store.Head().LogID, Host: host}
	return s.send(ctx, &v1.LinkDown{Message: &v1.LinkDown_Welcome{Welcome: welcome}})
}

func (s *session) register(ctx context.Context) error {
	return s.fleet.config.As(s.name).Send(ctx, "", kinds.Worker, subjects.Register, s.hello.GetRegistration())
}

func (s *session) send(ctx context.Context, down *v1.LinkDown) error {
	return link.Send(ctx, s.conn, down, s.fleet.config.Lease)
}

func (s *session) serve(ctx context.Context) {
	go func() {
		defer s.end()
		s.listen(ctx)
	}()
	for {
		var down *v1.LinkDown
		select {
		case <-ctx.Done():
			return
		case down = <-s.answers:
		case event := <-s.events:
			down = s.orderFor(event)
		}
		if down != nil && s.send(ctx, down) != nil {
			return
		}
	}
}

// orderFor returns nil for an event that is not the worker's business.
func (s *session) orderFor(event projections.Applied) *v1.LinkDown {
	if event.Position <= s.position {
		return nil
	}
	switch object := event.Object.(type) {
	case *v1.Tenant:
		return &v1.LinkDown{Message: &v1.LinkDown_TenantDeleted{TenantDeleted: true}}
	case *v1.Snapshot:
		if access.CheckServes(s.fleet.config.Store, s.caller, event.Ref.Tenant) != nil {
			return nil
		}
		return &v1.LinkDown{Message: &v1.LinkDown_SnapshotExpired{SnapshotExpired: object.GetSpec()}}
	case *v1.Actor:
		uid, concerns := object.GetMetadata().GetUid(), object.GetStatus().Concerns(s.name)
		if !concerns && !s.told[uid] {
			return nil
		}
		if s.told[uid] = true; !concerns || event.Deleted {
			delete(s.told, uid)
		}
		return &v1.LinkDown{Message: &v1.LinkDown_Actor{Actor: object}, Traceparent: event.Traceparent}
	case *v1.Executable:
		if access.CheckServes(s.fleet.config.Store, s.caller, event.Ref.Tenant) != nil {
			return nil
		}
		if event.Deleted || object.GetStatus().GetWorker() != s.name {
			object = &v1.Executable{Metadata: &v1.Metadata{Tenant: event.Ref.Tenant, Name: event.Ref.Name}}
		}
		return &v1.LinkDown{Message: &v1.LinkDown_Executable{Executable: object}}
	case *v1.Worker:
		return s.drainedIf(object)
	default:
		return nil
	}
}

func (s *session) drainedIf(worker *v1.Worker) *v1.LinkDown {
	if status := worker.GetStatus(); worker.GetMetadata().GetName() == s.name && status.GetState() == v1.Worker_DRAINED && status.GetLeaving() {
		return &v1.LinkDown{Message: &v1.LinkDown_Drained{Drained: true}}
	}
	return nil
}

func (s *session) listen(ctx context.Context) {
	config := s.fleet.config
	for {
		up := &v1.LinkUp{}
		if link.Receive(ctx, s.conn, up, config.Lease/2) != nil || !s.fleet.hear(s) {
			return
		}
		var answer *v1.LinkDown
		switch {
		case up.GetLeft():
			if report.Deliver(ctx, config.As(s.name), kinds.Worker.Ref("", s.name), &v1.ReportWorkerRequest{Name: s.name, State: v1.Worker_OFFLINE}) == nil {
				_ = s.conn.Close(websocket.StatusNormalClosure, "")
			}
			return
		case up.GetLeaving():
			s.hello.Registration.Leaving = true
			// It may have been drained over an earlier connection.
			if s.register(ctx) != nil || config.Store.Read(func(state views.State) { answer = s.drainedIf(state.Worker(s.name)) }) != nil {
				return
			}
		case config.Confirm(ctx) != nil:
			// A later writer counts the worker's silence from its own start, which must come after this heartbeat.
			return
		default:
			answer = &v1.LinkDown{Message: &v1.LinkDown_Heartbeat{Heartbeat: up.GetHeartbeat()}}
		}
		select {
		case s.answers <- answer:
		case <-ctx.Done():
		}
	}
}
