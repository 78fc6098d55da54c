package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/workers/link"
)

const shutdownTimeout = time.Minute

// shutDown returns how long the worker's shutdown took, and its error.
func (w *world) shutDown(worker testWorker) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), shutdownTimeout)
	defer cancel()
	began := time.Now()
	err := worker.Shutdown(ctx)
	return time.Since(began), err
}

func TestAShutdownDrainsStopsExecutablesAndLeaves(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		took, err := w.shutDown(worker)
		if err != nil || took > time.Second || !worker.executablesStopped {
			t.Errorf("took %s, stopped executables: %t, error: %v", took, worker.executablesStopped, err)
		}
		advance(2 * testLease)
		w.wantEvents("w registered, a placed, w leaving, a suspended, w drained, w left")
	})
}

func TestTheEmbeddedWorkersShutdownLogsOnlyTheSuspends(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorkerWithActor(embedded)
		// A wake that was on its way arrives during the drain.
		var woken atomic.Bool
		stop := w.log.Listen(func(projections.Applied) {
			if woken.CompareAndSwap(false, true) {
				w.log.record(actorOn("late", "w"), "placed")
			}
		})
		defer stop()
		took, err := w.shutDown(worker)
		if err != nil || took > 0 || !worker.executablesStopped {
			t.Errorf("took %s, stopped executables: %t, error: %v", took, worker.executablesStopped, err)
		}
		w.wantEvents("w registered, a placed, a suspended, late placed, late suspended")
	})
}

func TestAShutdownEndsAtItsTimeoutIfAnActorDoesNotSuspend(t *testing.T) {
	eachTransport(t, func(t *testing.T, w *world, transport func(*link.Config, *network)) {
		worker := w.startWorkerWithActor(transport)
		w.log.stuck.Store(true)
		took, err := w.shutDown(worker)
		if !errors.Is(err, link.ErrDrainTimeout) || took != shutdownTimeout || worker.executablesStopped {
			t.Errorf("took %s, stopped executables: %t, error: %v", took, worker.executablesStopped, err)
		}
	})
}

func TestAShutdownWithoutAServerWaitsOnlyForAnElection(t *testing.T) {
	for _, c := range []struct {
		name        string
		clustered   bool
		least, most time.Duration
	}{
		{"single server", false, 0, time.Second},
		{"cluster", true, 5 * time.Second, 6 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				worker := w.startWorkerWithActor(func(config *link.Config, _ *network) { config.Clustered = c.clustered })
				worker.network.down.Store(true)
				advance(testLease * 2 / 3)
				took, err := w.shutDown(worker)
				if err == nil || took < c.least || took > c.most {
					t.Errorf("took %s, error: %v", took, err)
				}
			})
		})
	}
}

func TestAShutdownGoesOnWithTheNextWriter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		w.beginTerm()
		if _, err := w.shutDown(worker); err != nil {
			t.Error(err)
		}
		w.wantEvents("w registered, a placed, w leaving, a suspended, w drained, w left")
	})
}
