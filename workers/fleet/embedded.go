package fleet

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/protocol/report"
)

// maxSuspendsAtOnce bounds the commands of a shutdown that are under way.
const maxSuspendsAtOnce = 256

// Embedded is the transport of the worker inside a single server: a pipe for the session, and direct calls for the rest.
// It needs no leader term, so the worker is there before the controllers start and after they stop. It implements protocol.Transport.
type Embedded struct {
	WorkerService
	// Sender sends the worker's commands, and System the server's own.
	report.Sender
	System report.Sender
	Views  Views
	// Self answers what a worker passes on from a program's own API.
	Self func(w http.ResponseWriter, r *http.Request, worker string, actor kinds.Ref, uid string)
}

// Dial implements protocol.Transport. The session lasts until the worker closes it.
func (e *Embedded) Dial(context.Context) (protocol.WorkerConn, error) {
	serverEnd, workerEnd := protocol.Pipe()
	ctx, end := context.WithCancel(context.Background())
	serving := &sync.WaitGroup{}
	serving.Go(func() { e.serve(ctx, serverEnd, end) })
	return embeddedConn{workerEnd, end, serving}, nil
}

// embeddedConn is the worker's end of the pipe.
type embeddedConn struct {
	protocol.WorkerConn
	end     context.CancelFunc
	serving *sync.WaitGroup
}

// Close also ends what the server is doing for the session, such as a drain that has run
// out of time. It waits for that, so that the views can be closed afterwards.
func (c embeddedConn) Close(reason protocol.CloseReason) {
	c.WorkerConn.Close(reason)
	c.end()
	c.serving.Wait()
}

func (e *Embedded) serve(ctx context.Context, conn protocol.ServerConn, end context.CancelFunc) {
	defer conn.Close(protocol.Aborted)
	up, err := conn.Receive(ctx, protocol.JoinTimeout)
	if err != nil {
		return
	}
	s := &session{
		name: e.worker, registration: up.GetHello().GetRegistration(), serves: func(string) bool { return true },
		conn: conn, end: end, views: e.Views, sender: e.Sender, notify: make(chan struct{}, 1),
	}
	stopListening := e.Views.Listen(func(event projections.Applied) {
		if mayConcernWorkers(event) {
			s.observe(event)
		}
	})
	defer stopListening()
	assigned, err := s.open(ctx)
	if err == nil {
		err = s.welcome(ctx, assigned, &v1.LinkWelcome{})
	}
	if err != nil {
		s.refuse(ctx, err)
		return
	}
	s.goInline(ctx)
	s.run(ctx, e)
}

// FailOver implements protocol.Transport. There is no other server.
func (*Embedded) FailOver() {}

// Download implements protocol.Service. This worker is the server's own, so it may read any snapshot.
func (e *Embedded) Download(ctx context.Context, snapshot kinds.Ref) (io.ReadCloser, error) {
	return e.Open(ctx, snapshot)
}

// ServeSelf implements protocol.Service.
func (e *Embedded) ServeSelf(w http.ResponseWriter, r *http.Request, actor kinds.Ref, uid string) {
	e.Self(w, r, e.worker, actor, uid)
}

// The embedded worker has no lease, and the log does not record its coming and going: a restart of the server leaves it as it was.

func (*Embedded) hear(*session) bool                    { return true }
func (*Embedded) mayRenew(context.Context) bool         { return true }
func (*Embedded) leave(context.Context, *session) error { return nil }

// drain suspends the worker's actors itself. It checks again until none is left, since a wake may have been on its way.
func (e *Embedded) drain(ctx context.Context, _ *session) (drained bool, _ error) {
	for {
		actors, position, err := e.awake()
		if err != nil || len(actors) == 0 {
			return err == nil, err
		}
		var sends errgroup.Group
		sends.SetLimit(maxSuspendsAtOnce)
		for _, actor := range actors {
			sends.Go(func() error {
				ref := kinds.RefOf(actor)
				request := &v1.SuspendActorRequest{Name: ref.Name, Wait: durationpb.New(time.Second), KeepHolds: true}
				return e.System.Send(ctx, ref.Tenant, kinds.Actor, subjects.Suspend, request)
			})
		}
		_ = sends.Wait() // a refusal or a failure shows in the actor's state, which is read again
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-e.Views.Passed(position):
		}
	}
}

// CountAwake returns how many actors a drain has yet to suspend.
func (e *Embedded) CountAwake() (int, error) {
	actors, _, err := e.awake()
	return len(actors), err
}

func (e *Embedded) awake() (actors []*v1.Actor, position uint64, err error) {
	position, err = e.Views.ReadAt(func(state views.State) { actors = state.ActorsOn(e.worker) })
	return slices.DeleteFunc(actors, func(actor *v1.Actor) bool { return actor.GetStatus().GetWorker() != e.worker }), position, err
}
