package faults_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// fault breaks the cluster, keeps it broken until that has had its effect, and mends it.
type fault struct {
	name   string
	strike func(*world)
	// losesWorker is set if a worker may rightly be declared lost.
	losesWorker bool
}

var faults = []fault{
	{name: "kill-writer", strike: (*world).killWriter},
	{name: "kill-follower", strike: func(w *world) { w.without(w.follower(), w.kill) }},
	{name: "stop-writer", strike: func(w *world) { w.without(w.agree(w.servers), w.stop) }},
	{name: "stop-follower", strike: func(w *world) { w.without(w.follower(), w.stop) }},
	{name: "cut-writer", strike: func(w *world) { w.without(w.agree(w.servers), w.cut) }},
	{name: "cut-follower", strike: func(w *world) { w.without(w.follower(), w.cut) }},
	{name: "fill-disk", strike: (*world).fillDisk},
	{name: "damage-log", strike: func(w *world) { w.without(w.anyServer(), w.damage) }},
	{name: "replace-server", strike: func(w *world) { w.without(w.anyServer(), w.replace) }},
	{name: "power-cut", strike: func(w *world) { w.without(w.anyServer(), w.powerCut) }},
	{name: "power-cut-all", strike: (*world).blackout},
	{name: "kill-worker", strike: (*world).killWorker, losesWorker: true},
	{name: "stop-worker", strike: (*world).stopWorker, losesWorker: true},
	{name: "cut-worker", strike: (*world).cutWorker, losesWorker: true},
}

func pick[T any](w *world, all []T) T { return all[w.random.IntN(len(all))] }

func (w *world) anyServer() *server { return pick(w, w.servers) }
func (w *world) follower() *server  { return pick(w, w.others(w.agree(w.servers))) }

// without takes a server out until the others have gone on without it.
func (w *world) without(s *server, takeOut func(*server) (bringBack func())) {
	bringBack := takeOut(s)
	defer bringBack()
	w.await("the others to miss "+s.name, func() bool {
		return slices.ContainsFunc(w.others(s)[0].status(w.t.Context()).GetServers(), func(seen *v1.ServerStatus) bool {
			return seen.GetName() == s.name && seen.GetRole() == v1.ServerStatus_UNREACHABLE
		})
	})
	w.agree(w.others(s))
	w.load.awaitProgress()
}

func (w *world) kill(s *server) func() {
	s.Kill()
	return w.startAll
}

func (w *world) killWriter() {
	w.without(w.agree(w.servers), func(s *server) func() {
		other, killed := w.others(s)[0], time.Now()
		s.Kill()
		_, err := other.own.CreateActor(w.t.Context(), tenant, &v1.CreateActorRequest{
			Metadata: &v1.Metadata{Name: fmt.Sprint("first-", len(w.failovers))}, Spec: &v1.ActorSpec{Template: template},
		})
		must(w.t, err)
		w.failovers = append(w.failovers, time.Since(killed))
		return w.startAll
	})
}

func (w *world) stop(s *server) func() {
	must(w.t, s.Signal(syscall.SIGSTOP))
	return func() { must(w.t, s.Signal(syscall.SIGCONT)) }
}

// cut parts a server from the others. Clients and workers still reach it.
func (w *world) cut(s *server) func() {
	var others []*machine
	for _, other := range w.others(s) {
		others = append(others, other.machine)
	}
	return w.part(s.machine, others)
}

func (w *world) part(m *machine, from []*machine) (mend func()) {
	set := func(reachable bool) {
		for _, other := range from {
			must(w.t, errors.Join(m.setReachable(other, reachable), other.setReachable(m, reachable)))
		}
	}
	set(false)
	return func() { set(true) }
}

// fillDisk takes every byte at once. The cluster refuses new work until there is room, or the server
// is stopped. If a write has failed first it may have to stop by itself, and must then come back as it is.
func (w *world) fillDisk() {
	s := w.anyServer()
	free, err := s.fillDisk()
	must(w.t, err)
	refusals := w.load.done.refusals.Load() + progress
	w.await("refusals, or "+s.name+" to stop", func() bool { return !s.Running() || w.load.done.refusals.Load() > refusals })
	if w.random.IntN(2) == 0 {
		s.Kill()
		w.load.awaitProgress()
	}
	must(w.t, free())
	w.load.awaitProgress()
	w.await(s.name+" to recover or stop", func() bool { return !s.Running() || w.keepsUp(s) })
	w.startAll()
}

func (w *world) keepsUp(s *server) bool {
	return slices.ContainsFunc(s.status(w.t.Context()).GetServers(), func(seen *v1.ServerStatus) bool {
		return seen.GetName() == s.name && !seen.GetDiskLow() && !seen.GetCatchingUp() && seen.GetReplicaLag() < progress
	})
}

func (w *world) replace(s *server) func() {
	s.Kill()
	must(w.t, os.RemoveAll(s.DataDir))
	return w.startAll
}

// damage flips a bit in the server's copy of the log, or cuts off its end. The server must mend that, or say so and stop.
func (w *world) damage(s *server) func() {
	s.Kill()
	blocks, err := filepath.Glob(filepath.Join(s.DataDir, "nats/jetstream/LOG/streams/ROOST_LOG/msgs/*.blk"))
	must(w.t, err)
	blocks = slices.DeleteFunc(blocks, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.Size() == 0
	})
	path := pick(w, blocks)
	content, err := os.ReadFile(path)
	must(w.t, err)
	if at := w.random.IntN(len(content)); w.random.IntN(2) == 0 {
		content[at] ^= 1 << w.random.IntN(8)
	} else {
		content = content[:at]
	}
	must(w.t, os.WriteFile(path, content, 0o600))
	return func() {
		before := len(s.Log())
		if s.Start(w.t.Context()) == nil {
			w.await(s.name+" to have a whole log, or to stop", func() bool {
				return !s.Running() || strings.Contains(s.Log()[before:], "copy of the log is sound")
			})
		}
		if !s.Running() {
			if said := s.Log()[before:]; !strings.Contains(said, "the log is damaged") {
				w.t.Fatalf("%s stopped without naming the damage:\n%s", s.name, said)
			}
			w.t.Log(s.name, "found the damage and stopped, so it is replaced")
			must(w.t, os.RemoveAll(s.DataDir))
			w.startAll()
		}
	}
}

func (w *world) powerCut(s *server) func() {
	w.cutPower(s)
	return w.startAll
}

// blackout leaves nothing of what any server had not synced.
func (w *world) blackout() {
	w.cutPower(w.servers...)
	w.startAll()
}

// cutPower stops them first, so that none lives to see its disk fail.
func (w *world) cutPower(servers ...*server) {
	for _, s := range servers {
		must(w.t, s.Signal(syscall.SIGSTOP))
	}
	for _, s := range servers {
		must(w.t, s.cutPower())
		s.Kill()
	}
	for _, s := range servers {
		must(w.t, s.restorePower())
	}
}

// busyWorker is one that has an actor, if any has.
func (w *world) busyWorker() *worker {
	chosen := pick(w, w.workers)
	for i, load := range w.agree(w.servers).status(w.t.Context()).GetWorkers() {
		if load.GetName() == chosen.Name && load.GetUsedSlots() == 0 {
			return w.workers[(i+1)%workerCount]
		}
	}
	return chosen
}

func (w *world) awaitLoss(lost *worker) {
	w.await(lost.Name+" to be lost", func() bool {
		found, err := client.Get[*v1.Worker](w.t.Context(), w.servers[0].own, "", lost.Name)
		return err == nil && found.GetStatus().GetState() == v1.Worker_LOST
	})
	w.load.awaitProgress()
}

func (w *world) killWorker() {
	killed := w.busyWorker()
	killed.Kill()
	defer w.startAll()
	if w.random.IntN(2) == 0 {
		w.awaitLoss(killed)
	}
}

// stopWorker leaves its programs running, as second copies of actors that wake elsewhere.
func (w *world) stopWorker() {
	stopped := w.busyWorker()
	must(w.t, stopped.Signal(syscall.SIGSTOP))
	defer func() { must(w.t, stopped.Signal(syscall.SIGCONT)) }()
	w.awaitLoss(stopped)
}

func (w *world) cutWorker() {
	parted := w.busyWorker()
	var servers []*machine
	for _, s := range w.servers {
		servers = append(servers, s.machine)
	}
	defer w.part(parted.machine, servers)()
	w.awaitLoss(parted)
}
