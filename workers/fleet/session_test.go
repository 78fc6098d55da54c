package fleet

import (
	"cmp"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/link"
	"github.com/roost/roost/workers/protocol"
)

// eachTransport runs a test of what is the same for a worker in another process and the one inside the server.
func eachTransport(t *testing.T, test func(*testing.T, *world, func(*link.Config, *network))) {
	t.Helper()
	for name, transport := range map[string]func(*link.Config, *network){"remote": func(*link.Config, *network) {}, "embedded": embedded} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) { test(t, w, transport) })
		})
	}
}

func TestAWorkerGetsItsAssignmentsAndThenEachChange(t *testing.T) {
	eachTransport(t, func(_ *testing.T, w *world, transport func(*link.Config, *network)) {
		w.log.place("before", "w")
		w.log.place("elsewhere", "other")
		worker := w.startWorker("w", transport)
		<-worker.Joined()
		worker.wantRunning("before")

		w.log.place("after", "w")
		w.log.place("before", "")
		advance(time.Second)
		worker.wantRunning("after")
	})
}

func TestASoundWorkerStaysJoinedAndCostsNoEvent(t *testing.T) {
	eachTransport(t, func(_ *testing.T, w *world, transport func(*link.Config, *network)) {
		worker := w.startWorkerWithActor(transport)
		advance(100 * testLease)
		worker.wantRunning("a")
		worker.wantCounts(1, 0)
		w.wantEvents("w registered, a placed")
	})
}

func TestTheEmbeddedWorkerGetsAChangeItselfBeforeItsCommandIsAnswered(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorkerWithActor(embedded)
		placed := w.log.place("b", "w")
		worker.change(func() {
			if worker.actors["b"] != placed {
				t.Error("the agent has a copy of the actor, or nothing yet")
			}
		})
	})
}

func TestAChangeDuringAJoinIsNotMissed(t *testing.T) {
	eachTransport(t, func(_ *testing.T, w *world, transport func(*link.Config, *network)) {
		// The registration is logged after the assignments are read, and before the welcome.
		stop := w.log.Listen(func(event projections.Applied) {
			if event.Ref.Kind == kinds.Worker {
				w.log.record(actorOn("a", "w"), "placed")
			}
		})
		defer stop()
		worker := w.startWorker("w", transport)
		advance(time.Second)
		worker.wantRunning("a")
	})
}

func TestAWorkerThatFallsTooFarBehindJoinsAgain(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		// No time passes, so the wire fills up, and the session holds at most one backlog that it has taken and one that waits.
		for range wireCapacity + 2*maxBacklog + 1 {
			w.log.place("a", "w")
		}
		w.log.place("b", "w")
		advance(testLease * 2 / 3)
		worker.wantRunning("a", "b")
		worker.wantCounts(2, 0)
	})
}

func TestAWorkerThatCanNeverJoinIsToldWhyAndGivesUp(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*v1.LinkHello)
		want   v1.Error_Code
	}{
		"another disk": {func(hello *v1.LinkHello) { hello.Registration.Spec.DiskId = "another" }, v1.Error_ALREADY_EXISTS},
		"another log":  {func(hello *v1.LinkHello) { hello.LogId = "another" }, v1.Error_FAILED_PRECONDITION},
		"another name": {func(hello *v1.LinkHello) { hello.Registration.Metadata.Name = "another" }, v1.Error_INVALID_ARGUMENT},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				first := w.startWorkerWithActor()
				second := w.startWorker("w", func(config *link.Config, _ *network) { c.change(config.Hello) })
				<-second.Done()
				if apierr.Code(second.Err()) != c.want {
					t.Errorf("got %v, want %s", second.Err(), c.want)
				}
				advance(2 * testLease)
				first.wantCounts(1, 0)
			})
		})
	}
}

func TestAWorkerOfAnotherProtocolIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		conn, _ := (&network{world: w, name: "w"}).Dial(t.Context())
		hello := &v1.LinkUp{Message: &v1.LinkUp_Hello{Hello: &v1.LinkHello{Protocol: protocol.Version + 1}}}
		if err := conn.Send(t.Context(), hello, time.Second); err != nil {
			t.Fatal(err)
		}
		down, err := conn.Receive(t.Context(), time.Second)
		if down.GetRefusal().GetCode() != v1.Error_FAILED_PRECONDITION {
			t.Errorf("got %v, %v", down, err)
		}
	})
}

func TestNoWorkerTakesTheNameOfTheEmbeddedOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.startWorkerWithActor(embedded)
		second := w.startWorker("w")
		<-second.Done()
		if apierr.Code(second.Err()) != v1.Error_INVALID_ARGUMENT {
			t.Error(second.Err())
		}
	})
}

func TestASecondProcessWaitsUntilTheFirstHasGone(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		first := w.startWorkerWithActor()
		second := w.startWorker("w")
		advance(2 * testLease)
		second.wantCounts(0, 0)

		first.Close()
		first.Lapse() // its process has ended
		advance(2 * time.Second)
		second.wantRunning("a")
	})
}

func TestASuccessorWithAnotherDiskWaitsUntilItsPredecessorIsLost(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.startWorkerWithActor().network.down.Store(true)
		successor := w.startWorker("w", func(config *link.Config, _ *network) {
			config.Successor, config.Hello.Registration.Spec.DiskId = true, "another"
		})
		<-successor.Joined()
		w.wantEvents("w registered, a placed, w unreachable, w lost, a suspended, w registered")
	})
}

func TestAWorkerHearsOnlyWhatConcernsIt(t *testing.T) {
	s := &session{name: "w", position: 10, assigned: map[string]bool{}, serves: func(tenant string) bool { return tenant == "acme" }}
	named := func(tenant, name string) *v1.Metadata { return &v1.Metadata{Tenant: tenant, Name: name} }
	runOn := func(tenant, worker string) *v1.Executable {
		return &v1.Executable{Metadata: named(tenant, "x"), Status: &v1.ExecutableStatus{Worker: worker}}
	}
	drained := func(name string, leaving bool) *v1.Worker {
		return &v1.Worker{Metadata: named("", name), Status: &v1.WorkerStatus{State: v1.Worker_DRAINED, Leaving: leaving}}
	}
	ofActor := func(actor *v1.Actor) *v1.LinkDown { return &v1.LinkDown{Message: &v1.LinkDown_Actor{Actor: actor}} }
	ofRun := func(run *v1.Executable) *v1.LinkDown {
		return &v1.LinkDown{Message: &v1.LinkDown_Executable{Executable: run}}
	}
	onlyName := ofRun(&v1.Executable{Metadata: named("acme", "x")})
	expired := &v1.LinkDown{Message: &v1.LinkDown_SnapshotExpired{}}
	tenantDeleted := &v1.LinkDown{Message: &v1.LinkDown_TenantDeleted{TenantDeleted: true}}

	for _, c := range []struct {
		name  string
		event projections.Applied
		want  *v1.LinkDown
	}{
		{"an event that the assignments hold", projections.Applied{Object: actorOn("a", "w"), Position: 10}, nil},
		{"another worker's actor", projections.Applied{Object: actorOn("a", "other")}, nil},
		{"its actor", projections.Applied{Object: actorOn("a", "w")}, ofActor(actorOn("a", "w"))},
		{"its actor leaves", projections.Applied{Object: actorOn("a", "")}, ofActor(actorOn("a", ""))},
		{"its former actor", projections.Applied{Object: actorOn("a", "other")}, nil},
		{"its executable", projections.Applied{Object: runOn("acme", "w")}, ofRun(runOn("acme", "w"))},
		{"its executable is deleted", projections.Applied{Object: runOn("acme", "w"), Deleted: true}, onlyName},
		{"another worker's executable", projections.Applied{Object: runOn("acme", "other")}, onlyName},
		{"a foreign tenant's executable", projections.Applied{Object: runOn("foreign", "other")}, nil},
		{"a snapshot is made", projections.Applied{Object: &v1.Snapshot{Metadata: named("acme", "s")}}, nil},
		{"a snapshot expires", projections.Applied{Object: &v1.Snapshot{Metadata: named("acme", "s")}, Type: "SnapshotExpired"}, expired},
		{"a foreign one expires", projections.Applied{Object: &v1.Snapshot{Metadata: named("foreign", "s")}, Type: "SnapshotExpired"}, nil},
		{"a tenant changes", projections.Applied{Object: &v1.Tenant{Metadata: named("", "acme")}}, nil},
		{"a tenant is deleted", projections.Applied{Object: &v1.Tenant{Metadata: named("", "acme")}, Deleted: true}, tenantDeleted},
		{"an operator has drained it", projections.Applied{Object: drained("w", false)}, nil},
		{"another worker is drained", projections.Applied{Object: drained("other", true)}, nil},
		{"it is drained for its shutdown", projections.Applied{Object: drained("w", true)}, drainedMessage()},
	} {
		c.event.Ref, c.event.Position = kinds.RefOf(c.event.Object), cmp.Or(c.event.Position, 11)
		var got *v1.LinkDown
		if mayConcernWorkers(c.event) {
			got = s.messageFor(c.event)
		}
		if !proto.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
