package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/link"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/report"
)

const (
	// The odd nanoseconds keep a heartbeat from being due at the very instant of a timeout.
	// The scheduler would decide such a tie, and a seed would not repeat its run.
	testLease = 30*time.Second + 5
	testLogID = "log"
)

// world is real fleets and real links around a fake log, a fake network and fake agents. It runs on the clock of a synctest bubble.
// In every test it checks the promise of the lease: no actor runs on two workers, and a lost worker runs nothing.
type world struct {
	t         *testing.T
	log       *fakeLog
	directory *Directory
	fleet     atomic.Pointer[Fleet]

	// mu guards all the agents, so that they can be compared.
	mu     sync.Mutex
	agents []*fakeAgent
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, log: newFakeLog()}
		w.log.onLost = w.checkFrozen
		var err error
		w.directory, err = OpenDirectory(t.Context(), w.log, nil)
		if err != nil {
			t.Fatal(err)
		}
		w.beginTerm()
		test(t, w)
	})
}

// beginTerm starts a fleet, which all later dials reach. The earlier ones run on, as deposed writers that have yet to notice.
func (w *world) beginTerm() {
	sender := termSender{w.log, w.log.epoch.Add(1)}
	f := New(Config{
		Lease: testLease, LogID: func() string { return testLogID }, Views: w.log, Directory: w.directory, Logger: zap.NewNop(),
		System: sender, As: func(string) report.Sender { return sender }, Confirm: sender.confirm,
	})
	f.probe = func(context.Context, *v1.PeerIngresses_Entry) error { return nil }
	w.fleet.Store(f)
	ended := make(chan error)
	go func() { ended <- f.Run(w.t.Context()) }()
	w.t.Cleanup(func() {
		if err := <-ended; err != nil {
			w.t.Error(err)
		}
	})
}

// advance moves the bubble's clock on, and lets all that is due by then happen.
func advance(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func (w *world) wantEvents(want string) {
	w.t.Helper()
	if got := w.log.events(); got != want {
		w.t.Errorf("the log has\n\t%s\nwant\n\t%s", got, want)
	}
}

// testWorker is one process of a worker.
type testWorker struct {
	*link.Link
	*fakeAgent
	network *network
}

// startWorker starts a process. The options may change its config and its network first.
func (w *world) startWorker(name string, options ...func(*link.Config, *network)) testWorker {
	a, n := w.newAgent(name), &network{world: w, name: name}
	config := link.Config{
		Transport: n, Agent: a, Joined: func(*v1.LinkWelcome) error { return nil }, Logger: zap.NewNop(),
		RetryDelay: func(int) time.Duration { return time.Second },
		Hello: &v1.LinkHello{
			ProcessId: fmt.Sprint(a.number), IngressAddress: "127.0.0.1:1",
			Registration: &v1.RegisterWorkerRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.WorkerSpec{DiskId: "disk"}},
		},
	}
	for _, option := range options {
		option(&config, n)
	}
	l := link.Start(config)
	w.t.Cleanup(l.Close)
	return testWorker{l, a, n}
}

// startWorkerWithActor returns a worker w that has joined, and runs an actor a.
func (w *world) startWorkerWithActor(options ...func(*link.Config, *network)) testWorker {
	w.t.Helper()
	worker := w.startWorker("w", options...)
	<-worker.Joined()
	w.log.place("a", "w")
	advance(time.Second)
	worker.wantRunning("a")
	return worker
}

// embedded makes the worker the one inside the server.
func embedded(config *link.Config, n *network) {
	w := n.world
	sender := termSender{w.log, w.log.epoch.Load()}
	config.Embedded = true
	config.Transport = &Embedded{WorkerService: WorkerService{worker: n.name}, Sender: sender, System: sender, Views: w.log}
	synctest.Wait() // so that the fleet does not read the directory meanwhile
	w.directory.Embed(n.name, &ingress.Client{})
}

// fakeAgent runs an actor for as long as it is assigned and the lease holds.
type fakeAgent struct {
	world  *world
	name   string
	number int

	actors             map[string]*v1.Actor
	frozen             bool
	joins, lapses      int
	executablesStopped bool
}

func (w *world) newAgent(name string) *fakeAgent {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := &fakeAgent{world: w, name: name, number: len(w.agents), actors: map[string]*v1.Actor{}}
	w.agents = append(w.agents, a)
	return a
}

// change runs under the world's lock, and then checks that no actor runs twice.
func (a *fakeAgent) change(apply func()) {
	w := a.world
	w.mu.Lock()
	defer w.mu.Unlock()
	apply()
	runsOn := map[string]string{}
	for _, each := range w.agents {
		for _, actor := range each.runningLocked() {
			if other, twice := runsOn[actor]; twice {
				w.t.Errorf("actor %s runs on both %s and %s", actor, other, each.name)
			}
			runsOn[actor] = each.name
		}
	}
}

func (w *world) checkFrozen(worker string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range w.agents {
		if running := a.runningLocked(); a.name == worker && len(running) > 0 {
			w.t.Errorf("worker %s is declared lost while it runs %v", worker, running)
		}
	}
}

func (a *fakeAgent) runningLocked() []string {
	if a.frozen {
		return nil
	}
	return slices.Sorted(maps.Keys(a.actors))
}

func (a *fakeAgent) wantRunning(want ...string) {
	w := a.world
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := a.runningLocked(); !slices.Equal(got, want) {
		w.t.Errorf("worker %s runs %v, want %v", a.name, got, want)
	}
}

func (a *fakeAgent) wantCounts(joins, lapses int) {
	w := a.world
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.joins != joins || a.lapses != lapses {
		w.t.Errorf("worker %s has had %d joins and %d lapses, want %d and %d", a.name, a.joins, a.lapses, joins, lapses)
	}
}

func (a *fakeAgent) Sync(assignments agent.Assignments) error {
	a.change(func() {
		a.joins++
		a.frozen = false
		clear(a.actors)
		for _, actor := range assignments.Actors {
			a.actors[actor.GetMetadata().GetName()] = actor
		}
	})
	return nil
}

func (a *fakeAgent) Lapse() {
	a.change(func() {
		a.lapses++
		a.frozen = true
	})
}

func (a *fakeAgent) Assign(actor *v1.Actor, _ string) {
	a.change(func() {
		if name := actor.GetMetadata().GetName(); actor.GetStatus().GetWorker() == a.name {
			a.actors[name] = actor
		} else {
			delete(a.actors, name)
		}
	})
}

func (a *fakeAgent) HasPrograms() (has bool) {
	a.change(func() { has = len(a.actors) > 0 })
	return has
}

func (a *fakeAgent) StopRuns(context.Context) error {
	a.wantRunning() // actors may need the executables to the last
	a.change(func() { a.executablesStopped = true })
	return nil
}

func (*fakeAgent) AssignExecutable(*v1.Executable)  {}
func (*fakeAgent) TenantDeleted()                   {}
func (*fakeAgent) SnapshotExpired(*v1.SnapshotSpec) {}
