package e2e_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

var seed = flag.Uint64("seed", 0, "the seed of the model test; 0 for a new one")

// checkSlots goes through every change of every actor.
func (s *server) checkSlots(slots int) {
	s.t.Helper()
	holders, hosts := map[string]string{}, map[string]string{}
	for after := "0"; ; {
		page := s.get("/v1/changes?kind=actor&after=" + after)
		if page.at("position") == after {
			return
		}
		after = page.at("position")
		names, statuses := page.each("name"), page.each("object.status")
		for i, name := range names {
			status := doc(statuses[i])
			worker := status.at("worker")
			if before := hosts[name]; before != "" && worker != "" && worker != before {
				s.t.Fatalf("%s went to %s while it was on %s", name, worker, before)
			}
			if hosts[name], holders[name] = worker, ""; status.at("holdsSlot") != "true" {
				continue
			}
			holders[name] = worker
			count := 0
			for _, holder := range holders {
				if holder == worker {
					count++
				}
			}
			if count > slots {
				s.t.Fatalf("%s has %d actors in %d slots", worker, count, slots)
			}
		}
	}
}

var crowd = flag.Int("crowd", 60, "how many actors share eight slots")

func TestACrowdOfCountersOnEightSlots(t *testing.T) {
	s := serveWorkers(t, "--router-slot-wait", "80s", "--router-wake-timeout", "80s")
	// Too few places for those that pause, so that some are suspended.
	maxPaused := fmt.Sprint(*crowd / 12)
	s.worker("one", "--slots", "4", "--max-paused", maxPaused)
	s.worker("two", "--slots", "4", "--max-paused", maxPaused)
	// The guest counts in memory, so only a gentle stop or a pause keeps its count.
	s.template("suspends", "", spec("", program("guest")))
	s.template("pauses", pauses, spec("", program("guest")))
	const each = 3
	var requests []int
	for i := range *crowd {
		s.do("default.actor.create", createBody(fmt.Sprint("a", i), []string{"suspends", "pauses"}[i%2]))
		requests = append(requests, slices.Repeat([]int{i}, each)...)
	}
	rand.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	var (
		clients sync.WaitGroup
		next    atomic.Int64
		mu      sync.Mutex
		counts  = make([][]string, *crowd)
	)
	for range 32 {
		clients.Go(func() {
			for i := next.Add(1) - 1; int(i) < len(requests); i = next.Add(1) - 1 {
				reply := s.fetch(http.MethodPost, s.RouterURL+"/count", "a body", "Roost-Actor", fmt.Sprint("default/a", requests[i]))
				mu.Lock()
				counts[requests[i]] = append(counts[requests[i]], string(reply.body))
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	for i, got := range counts {
		slices.Sort(got)
		equal(t, fmt.Sprint(i, got), fmt.Sprint(i, " [1 2 3]"))
	}
	s.checkSlots(4)
}

func TestKillInsideEachTransitionOnAWorker(t *testing.T) {
	for _, victim := range []string{"server", "worker", "worker for good"} {
		t.Run(victim, func(t *testing.T) { killInsideTransitions(t, victim) })
	}
}

func killInsideTransitions(t *testing.T, victim string) {
	lease := map[bool]string{true: shortLease, false: "1h"}[victim == "worker for good"]
	s := serveWorkers(t, "--worker-lease", lease)
	w := s.worker("w", "--drain-timeout", "1h", "--stop-grace-period", "1h")
	listens, listen := flagFile(t)
	exits, exit := flagFile(t)
	locks := t.TempDir()
	states := []string{"RESUMING", "RUNNING", "PAUSING", "PAUSED", "SUSPENDING", "REVERTING", "DELETING"}
	var pids []doc
	for _, state := range states {
		name := strings.ToLower(state)
		more := map[string][]string{"RESUMING": {"-listen-after", listens}, "SUSPENDING": {"-exit-after", exits}}[state]
		if victim != "worker for good" {
			more = append(more, "-lock", filepath.Join(locks, name))
		}
		s.actor(name, `"onWorkerLoss":"RESTORE",`, append([]string{program("guest")}, more...)...)
		if state != "RESUMING" {
			equal(t, s.route(name, "/count"), ok("1"))
			pids = append(pids, s.route(name, "/pid").body)
		}
	}
	_, end := s.openEcho("pausing")
	s.reach("pause", "paused")
	s.do("default.actor.resume", `{"name":"resuming"}`)
	s.do("default.actor.pause", `{"name":"pausing"}`)
	s.do("default.actor.suspend", `{"name":"suspending"}`)
	await(t, "the worker to be at it", func() bool {
		return len(w.files("actors/*/data/count")) == 1 && len(w.files("actors/*/process.jsonl")) == len(states)
	})
	must(t, w.Signal(syscall.SIGSTOP))
	s.do("default.actor.revert", `{"name":"reverting"}`)
	s.do("default.actor.delete", `{"name":"deleting","force":true}`)
	for _, state := range states {
		equal(t, s.status(strings.ToLower(state)).at("state"), state)
	}

	want := map[string]string{"resuming": "1", "running": "2", "pausing": "2", "paused": "2", "suspending": "2", "reverting": "1"}
	if victim == "server" {
		s.Kill()
		must(t, w.Signal(syscall.SIGCONT))
	} else {
		w.Kill()
	}
	listen()
	exit()
	end()
	switch victim {
	case "server":
		s.start()
	case "worker":
		w.start()
	default:
		s.worker("other")
		for name := range want {
			want[name] = "1"
		}
	}

	// With no help, nothing stays on its way.
	s.awaitGone("/v1/tenants/default/actors/deleting")
	await(t, "all to settle", func() bool {
		return !slices.ContainsFunc(s.get("/v1/tenants/default/actors").each("status.state"), func(state string) bool {
			return state != "RUNNING" && strings.HasSuffix(state, "ING")
		})
	})
	for name, count := range want {
		equal(t, name+" "+string(s.route(name, "/count").body), name+" "+count)
		s.reach("suspend", name)
	}
	if victim == "worker for good" {
		w.start()
	}
	s.awaitMetric(`roost_worker_slots_used{worker="w"} 0`)
	await(t, "the worker to be empty", func() bool { return len(w.files("actors/*")) == 0 && !slices.ContainsFunc(pids, alive) })
	doubled, err := filepath.Glob(locks + "/*.doubled")
	must(t, err)
	equal(t, len(doubled), 0)
}

// Random commands, requests and kills. Each program locks its actor's file, so a
// second one for an actor shows, on whatever worker.
func TestKillsAndCommandsNeverDoubleAnActorOrOverfillAWorker(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", "1h", "--router-slot-wait", "1s")
	workers := []*worker{s.worker("w0", "--slots", "2", "--max-paused", "1"), s.worker("w1", "--slots", "2", "--max-paused", "1")}
	chosen := *seed
	for chosen == 0 {
		chosen = rand.Uint64()
	}
	t.Log("-seed", chosen)
	random, locks := rand.New(rand.NewPCG(chosen, 0)), t.TempDir()
	const actors = 7
	s.template("t", `"idle":{"pauseAfter":"30ms","suspendAfter":"200ms"},`, spec("", program("guest"), "-lock", locks+"/{{.Name}}"))
	for i := range actors {
		s.do("default.actor.create", createBody(fmt.Sprint("a", i), "t"))
	}
	for range 5 * *crashes {
		var steps sync.WaitGroup
		for range 30 {
			name, verb := fmt.Sprint("a", random.IntN(actors)), []string{"", "", "", "resume", "pause", "suspend", "revert"}[random.IntN(7)]
			if verb == "" {
				steps.Go(func() { s.route(name, "/count") })
			} else {
				s.api(http.MethodPost, "/v1/commands/default/actor/"+verb, `{"name":"`+name+`","wait":"20ms"}`)
			}
		}
		switch w := workers[random.IntN(2)]; random.IntN(4) {
		case 0:
			s.Kill()
			s.start()
		case 1:
			s.do("_.worker.drain", `{"name":"`+w.Name+`","wait":"80s"}`)
			s.do("_.worker.resume", `{"name":"`+w.Name+`"}`)
		default:
			w.Kill()
			w.start()
		}
		steps.Wait()
	}
	for i := range actors {
		await(t, "each to serve", func() bool { return s.route(fmt.Sprint("a", i), "/count").status == http.StatusOK })
	}
	s.checkSlots(2)
	doubled, err := filepath.Glob(locks + "/*.doubled")
	must(t, err)
	equal(t, fmt.Sprint(doubled), "[]")
}
