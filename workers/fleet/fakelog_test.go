package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// fakeLog stands in for the views, the writer and the evacuator. It keeps workers and actors.
type fakeLog struct {
	// Rows is nil. The reads that a fleet makes are implemented below.
	views.Rows
	// onLost runs just before a worker's loss is logged.
	onLost func(worker string)
	// stuck keeps actors from being suspended.
	stuck atomic.Bool
	epoch atomic.Uint64

	// writing is held from a decision until its listeners have run, as the one writer would.
	writing sync.Mutex

	mu        sync.Mutex
	objects   map[kinds.Ref]kinds.Object
	history   []string
	listeners map[*func(projections.Applied)]bool
	passed    chan struct{}
}

func newFakeLog() *fakeLog {
	return &fakeLog{
		onLost: func(string) {}, objects: map[kinds.Ref]kinds.Object{},
		listeners: map[*func(projections.Applied)]bool{}, passed: make(chan struct{}),
	}
}

func (l *fakeLog) Get(ref kinds.Ref) kinds.Object { return l.objects[ref] }

func (l *fakeLog) Indexed(kind kinds.Kind, key views.Key) (refs []kinds.Ref) {
	for ref, object := range l.objects {
		actor, isActor := object.(*v1.Actor)
		if ref.Kind == kind && (!isActor || key == views.ActorsOnKey(actor.GetStatus().GetWorker())) {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b kinds.Ref) int { return cmp.Compare(a.Name, b.Name) })
	return refs
}

func (l *fakeLog) ReadAt(read func(views.State)) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	read(views.State{Rows: l})
	return uint64(len(l.history)), nil
}

func (l *fakeLog) Read(read func(views.State)) error {
	_, err := l.ReadAt(read)
	return err
}

func (l *fakeLog) Listen(listener func(projections.Applied)) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners[&listener] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.listeners, &listener)
	}
}

func (l *fakeLog) Passed(position uint64) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if uint64(len(l.history)) <= position {
		return l.passed
	}
	passed := make(chan struct{})
	close(passed)
	return passed
}

func (l *fakeLog) Now() time.Time { return time.Now() }

// events returns the history, such as "w registered, a placed".
func (l *fakeLog) events() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.history, ", ")
}

func (l *fakeLog) worker(name string) (found *v1.Worker) {
	_ = l.Read(func(s views.State) { found = s.Worker(name) })
	return found
}

func (l *fakeLog) actorsOn(worker string) (found []*v1.Actor) {
	_ = l.Read(func(s views.State) { found = s.ActorsOn(worker) })
	return found
}

// record needs l.writing.
func (l *fakeLog) record(object kinds.Object, what string) {
	ref := kinds.RefOf(object)
	l.mu.Lock()
	l.objects[ref] = object
	l.history = append(l.history, ref.Name+" "+what)
	event := projections.Applied{Position: uint64(len(l.history)), Ref: ref, Object: object}
	listeners := slices.Collect(maps.Keys(l.listeners))
	close(l.passed)
	l.passed = make(chan struct{})
	l.mu.Unlock()
	for _, listener := range listeners {
		(*listener)(event)
	}
}

func actorOn(name, worker string) *v1.Actor {
	status := &v1.ActorStatus{State: v1.Actor_RUNNING, Worker: worker}
	if worker == "" {
		status.State = v1.Actor_SUSPENDED
	}
	return &v1.Actor{Metadata: &v1.Metadata{Tenant: "acme", Name: name, Uid: name}, Status: status}
}

// place runs an actor on a worker.
func (l *fakeLog) place(name, worker string) *v1.Actor {
	l.writing.Lock()
	defer l.writing.Unlock()
	actor := actorOn(name, worker)
	l.record(actor, "placed")
	return actor
}

// placeIfFree runs an actor that runs nowhere, if the worker is up.
func (l *fakeLog) placeIfFree(name, worker string) {
	l.writing.Lock()
	defer l.writing.Unlock()
	var current *v1.Actor
	_ = l.Read(func(s views.State) { current = s.Actor("acme", name) })
	if current.GetStatus().GetWorker() == "" && l.worker(worker).GetStatus().GetState().Up() {
		l.record(actorOn(name, worker), "placed")
	}
}

// suspendAll needs l.writing.
func (l *fakeLog) suspendAll(worker string) {
	for _, actor := range l.actorsOn(worker) {
		l.record(actorOn(actor.GetMetadata().GetName(), ""), "suspended")
	}
}

// termSender sends commands that no later term takes.
type termSender struct {
	*fakeLog
	term uint64
}

var errDeposed = apierr.New(v1.Error_UNAVAILABLE, "another server is the writer")

func (s termSender) confirm(context.Context) error {
	if s.epoch.Load() != s.term {
		return errDeposed
	}
	return nil
}

func (s termSender) Send(ctx context.Context, _ string, _ kinds.Kind, _ subjects.Verb, request proto.Message) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.confirm(ctx); err != nil {
		return err
	}
	switch request := request.(type) {
	case *v1.RegisterWorkerRequest:
		s.register(request)
	case *v1.ReportWorkerRequest:
		s.report(request)
	case *v1.SuspendActorRequest:
		if !s.stuck.Load() {
			s.record(actorOn(request.GetName(), ""), "suspended")
		}
	}
	return nil
}

// setWorker needs l.writing.
func (l *fakeLog) setWorker(name string, spec *v1.WorkerSpec, status *v1.WorkerStatus, what string) {
	l.record(&v1.Worker{Metadata: &v1.Metadata{Name: name}, Spec: spec, Status: status}, what)
}

func (l *fakeLog) register(request *v1.RegisterWorkerRequest) {
	name, spec := request.GetMetadata().GetName(), request.GetSpec()
	known := l.worker(name).GetStatus()
	switch {
	case known.GetState().Up() && !known.GetUnreachable() && known.GetLeaving() == request.GetLeaving():
	case !request.GetLeaving():
		l.setWorker(name, spec, &v1.WorkerStatus{State: v1.Worker_ACTIVE}, "registered")
	default:
		l.setWorker(name, spec, &v1.WorkerStatus{State: v1.Worker_DRAINING, Leaving: true}, "leaving")
		if !l.stuck.Load() {
			l.suspendAll(name)
			l.setWorker(name, spec, &v1.WorkerStatus{State: v1.Worker_DRAINED, Leaving: true}, "drained")
		}
	}
}

func (l *fakeLog) report(request *v1.ReportWorkerRequest) {
	name := request.GetName()
	known := l.worker(name)
	status := proto.CloneOf(known.GetStatus())
	switch {
	case !status.GetState().Up():
	case request.GetState() == v1.Worker_LOST:
		l.onLost(name)
		l.setWorker(name, known.GetSpec(), &v1.WorkerStatus{State: v1.Worker_LOST}, "lost")
		l.suspendAll(name)
	case request.GetState() == v1.Worker_OFFLINE:
		l.setWorker(name, known.GetSpec(), &v1.WorkerStatus{State: v1.Worker_OFFLINE}, "left")
	case request.GetUnreachable():
		status.Unreachable = true
		l.setWorker(name, known.GetSpec(), status, "unreachable")
	default:
		status.Unreachable = false
		l.setWorker(name, known.GetSpec(), status, "reachable")
	}
}
