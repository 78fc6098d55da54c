package fleet

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/link"
)

func TestAnOutageShorterThanTheLeaseFreezesNothing(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		worker.network.down.Store(true)
		w.log.place("b", "w")
		advance(testLease * 2 / 3)
		worker.wantRunning("a")

		worker.network.down.Store(false)
		advance(2 * testLease)
		worker.wantRunning("a", "b")
		worker.wantCounts(2, 0)
		w.wantEvents("w registered, a placed, b placed, w unreachable, w registered")
	})
}

func TestALapsedWorkerThawsIfItIsBackBeforeItIsLost(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		worker.network.down.Store(true)
		advance(testLease)
		worker.wantRunning()

		worker.network.down.Store(false)
		advance(2 * time.Second)
		worker.wantRunning("a")
		w.wantEvents("w registered, a placed, w unreachable, w registered")
	})
}

func TestAStaleWorkerIsFencedWhenItReturns(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		stale, other := w.startWorkerWithActor(), w.startWorker("other")
		stale.network.down.Store(true)
		advance(testLease * 4 / 3)
		if w.directory.Ingress("w") == nil {
			t.Error("the worker's ingress is dropped before it is lost")
		}
		advance(testLease / 3)
		w.wantEvents("w registered, a placed, other registered, w unreachable, w lost, a suspended")
		if w.directory.Ingress("w") != nil {
			t.Error("a lost worker still gets requests")
		}

		w.log.place("a", "other")
		stale.network.down.Store(false)
		advance(2 * time.Second)
		stale.wantCounts(2, 1)
		stale.wantRunning()
		other.wantRunning("a")
		if w.directory.Ingress("w") == nil {
			t.Error("a worker that has returned gets no requests")
		}
	})
}

func TestADeposedWriterRenewsNoLease(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		// The worker can reach only the old writer. The new one declares it lost, and the world checks that it is frozen by then.
		deposed := w.fleet.Load()
		w.beginTerm()
		w.fleet.Store(deposed)
		advance(2 * testLease)
		worker.wantCounts(1, 1)
		w.wantEvents("w registered, a placed, w unreachable, w lost, a suspended")
	})
}

func TestAFailoverCostsAWorkerNeitherItsLeaseNorAnEvent(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorkerWithActor()
		w.beginTerm()
		advance(3 * testLease)
		worker.wantCounts(2, 0)
		w.wantEvents("w registered, a placed")
	})
}

func TestANewWriterCountsSilenceFromItsOwnStart(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.startWorkerWithActor().network.down.Store(true)
		advance(testLease)
		w.beginTerm()
		advance(testLease * 4 / 3)
		w.wantEvents("w registered, a placed, w unreachable")
		advance(testLease / 3)
		w.wantEvents("w registered, a placed, w unreachable, w lost, a suspended")
	})
}

var seeds = flag.Uint64("seeds", 100, "how many seeds the random test tries; repeat one with -run /seed=N$")

// The world checks the lease's promise all along. Once the network has healed, each worker must run just what the log says.
func TestNoActorRunsTwiceOnABadNetwork(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				workers := []testWorker{w.startFlakyWorker("w0", random), w.startFlakyWorker("w1", random), w.startFlakyWorker("w2", random)}
				for range 100 {
					advance(time.Duration(random.Int64N(int64(testLease / 2))))
					w.disturb(workers[random.IntN(len(workers))], random)
				}
				for _, worker := range workers {
					worker.network.healed.Store(true)
					worker.network.down.Store(false)
				}
				advance(3 * testLease)
				for _, worker := range workers {
					w.wantInStep(worker)
				}
				if t.Failed() {
					t.Log(w.log.events())
				}
			})
		})
	}
}

func (w *world) startFlakyWorker(name string, random *rand.Rand) testWorker {
	return w.startWorker(name, func(config *link.Config, n *network) {
		n.seed, n.maxDelay, n.dropRate = random.Uint64(), time.Duration(random.Int64N(int64(testLease))), random.Float64()/10
		jitter := rand.New(rand.NewPCG(n.seed, 0))
		config.RetryDelay = func(int) time.Duration { return time.Second/2 + time.Duration(jitter.Int64N(int64(time.Second/2))) }
	})
}

// disturb takes one random step.
func (w *world) disturb(worker testWorker, random *rand.Rand) {
	switch step := random.IntN(20); {
	case step == 0:
		w.beginTerm()
	case step < 4:
		worker.network.down.Store(true)
	case step < 10:
		worker.network.down.Store(false)
	default:
		w.log.placeIfFree(fmt.Sprint("a", random.IntN(5)), worker.name)
	}
}

func (w *world) wantInStep(worker testWorker) {
	w.t.Helper()
	var placed []string
	for _, actor := range w.log.actorsOn(worker.name) {
		placed = append(placed, actor.GetMetadata().GetName())
	}
	worker.wantRunning(placed...)
	if status := w.log.worker(worker.name).GetStatus(); status.GetState() != v1.Worker_ACTIVE || status.GetUnreachable() {
		w.t.Errorf("worker %s is left as %v", worker.name, status)
	}
}
