package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAnActorGoesFromWorkerToWorker(t *testing.T) {
	s := serveWorkers(t)
	one, two := s.worker("one", "--slots", "1"), s.worker("two", "--slots", "9")
	s.actor("a", "", program("guest"))
	s.pin("a", "one")
	equal(t, s.route("a", "/count"), ok("1"))
	seen := s.fetch(http.MethodGet, s.RouterURL+"/x%2Fy?q=;", "", "Roost-Actor", "default/a", "Authorization", "mine", "Host", "shop.example").body
	equal(t, seen.pick("URI", "Host", "Header.Authorization.0", "Header.X-Forwarded-For.0", "Header.X-Forwarded-For.1"), "/x%2Fy?q=; shop.example mine 127.0.0.1 ")
	equal(t, strings.Contains(string(seen), "Roost-") || strings.Contains(string(seen), s.Token), false)
	echo, end := s.openEcho("a")
	must(t, echo("through both hops"))
	end()

	// It wakes where it slept, though the other has more room, and downloads nothing.
	s.pin("a", "")
	s.reach("suspend", "a")
	equal(t, s.route("a", "/count"), ok("2"))
	equal(t, s.status("a").at("worker")+" "+one.restores(), "one 1 0")

	// A copy in the cache that is damaged is only a miss.
	s.reach("suspend", "a")
	for _, cached := range one.files("cache/*") {
		flipBit(t, cached, 40)
	}
	equal(t, s.route("a", "/count"), ok("3"))
	equal(t, one.restores(), "1 1")

	equal(t, s.cli("worker", "drain", "one").out, "worker \"one\" is DRAINED\n")
	contains(t, string(s.get("/v1/tenants/default/actors/a/history")), `"cause":"DRAINED"`)
	equal(t, s.route("a", "/count"), ok("4"))
	equal(t, s.status("a").at("worker")+" "+two.restores(), "two 0 1")

	// A shutdown saves the actors, and a drain outlasts one.
	must(t, two.Stop())
	two.awaitState("OFFLINE")
	equal(t, s.status("a").at("state"), "SUSPENDED")
	must(t, one.Stop())
	one.start()
	one.awaitState("DRAINED")
	s.do("_.worker.resume", `{"name":"one"}`)
	equal(t, s.route("a", "/count"), ok("5"))
	s.do("_.worker.delete", `{"name":"two"}`)
	equal(t, len(two.files("actors/*")), 0)
}

func TestPlacementFollowsSelectorsAndCapacity(t *testing.T) {
	s := serveWorkers(t, "--router-slot-wait", "50ms")
	s.worker("small", "--label", "zone=a", "--memory", "1Gi", "--evict-after", "1h")
	s.worker("spot", "--label", "zone=a,spot=yes")
	const steady = `"workerSelector":{"matchLabels":{"zone":"a"},"matchExpressions":[{"key":"spot","operator":"DoesNotExist"}]},`
	s.template("t", steady+`"resources":{"limits":{"memory":"600Mi","cpu":"4"}},`, spec("", program("guest")))
	s.do("default.actor.create", createBody("a", "t"))
	s.do("default.actor.create", createBody("b", "t"))
	refusal := func(name string) string {
		return s.request("roost.cmd.default.actor.resume", `{"name":"`+name+`"}`).pick("error.code", "error.message")
	}
	equal(t, s.reach("resume", "a").at("worker"), "small")
	contains(t, refusal("b"), "RESOURCE_EXHAUSTED", "enough capacity left")
	s.reach("pause", "a")
	equal(t, s.reach("resume", "b").at("worker"), "small")

	s.reach("suspend", "b")
	s.pin("b", "spot")
	contains(t, refusal("b"), `no worker with slots matches the selector "zone=a,!spot,name=spot"`)
	contains(t, s.request("roost.cmd.default.actor.resume", `{"name":"b","wait":"10ms"}`).at("error.message"), "matches the selector")
	equal(t, s.route("b", "/").status, http.StatusServiceUnavailable)
	s.actor("huge", steady+`"resources":{"limits":{"memory":"2G"}},`, program("guest"))
	contains(t, refusal("huge"), "has the capacity for its limits (memory 2G)")
}

func TestWorkersThatCannotJoinAreToldWhy(t *testing.T) {
	s := serveWorkers(t)
	first := s.worker("w")
	refused := func(w *worker, cause string) {
		t.Helper()
		if err := w.Start(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("got %v, want %s", err, cause)
		}
	}
	refused(s.newWorker("w"), "has another data directory")
	refused(s.newWorker("local"), "the server's own worker")
	refused(s.newWorker("v", "--volume-class", "fast=/no/such"), `--volume-class: "/no/such" is not a directory`)
	twin := s.newWorker("v")
	twin.DataDir = first.DataDir
	refused(twin, "is in use by another roost process")
	stranger, wrong := s.newWorker("v"), *s.Server
	wrong.Token, stranger.Server = "wrong", &wrong
	refused(stranger, "send a valid token")
	moved := s.newWorker("v")
	must(t, os.Mkdir(moved.DataDir, 0o700))
	must(t, os.WriteFile(moved.DataDir+"/log.id", []byte("another\r\n"), 0o600))
	refused(moved, "belongs to another server")

	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	equal(t, s.fetch(http.MethodGet, "http://"+first.Addr+"/count", "").status, http.StatusUnauthorized)
	equal(t, s.fetch(http.MethodGet, "http://"+first.Addr+"/count", "", "Roost-Ingress-Call", "IAE=").status, http.StatusServiceUnavailable)
}

func TestALapsedLeaseFreezesActorsUntilTheServerIsBack(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	w := s.worker("w")
	s.actor("a", "", program("guest"))
	s.actor("paused", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	pid, pausedPid := s.route("a", "/pid").body, s.route("paused", "/pid").body
	s.reach("pause", "paused")

	// A restart within the lease is not noticed.
	s.stop()
	s.start()
	equal(t, s.route("a", "/count"), ok("2"))

	must(t, s.Signal(syscall.SIGSTOP))
	await(t, "the actor to be frozen", func() bool { return frozen(pid) })
	must(t, s.Signal(syscall.SIGCONT))
	equal(t, s.route("a", "/count"), ok("3"))
	equal(t, s.route("a", "/pid"), ok(string(pid)))
	equal(t, frozen(pausedPid), true)
	contains(t, w.Log(), "the lease has run out")
	equal(t, strings.Contains(string(s.get("/v1/workers/w/history")), "WorkerLost"), false)
}

func TestALostWorkerKeepsItsDataForSalvage(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	lost := s.worker("lost")
	saved, save := flagFile(t)
	for name, args := range map[string][]string{"moved": nil, "spared": nil, "late": {"-exit-after", saved}} {
		s.actor(name, `"onWorkerLoss":"RESTORE",`, append([]string{program("guest")}, args...)...)
		equal(t, s.route(name, "/count"), ok("1"))
	}
	snapshot := s.reach("suspend", "moved").at("latestSnapshot")
	equal(t, s.route("moved", "/count"), ok("2"))
	old := s.route("moved", "/pid").body
	job := s.execute("job", spec("", "sleep", "600"))
	s.do("default.actor.suspend", `{"name":"late"}`)
	await(t, "its count to be written", func() bool { return len(lost.files("actors/*/data/count")) == 2 })

	must(t, lost.Signal(syscall.SIGSTOP))
	save()
	s.worker("other")
	lost.awaitState("LOST")
	contains(t, s.awaitState("moved", "CRASHED").pick("crashCause", "message"), "WORKER_LOST", `worker "lost" is down, with the work since snapshot "`+snapshot)
	contains(t, s.awaitEnd("job").pick("state", "message"), `UNKNOWN its worker "lost" is down`)
	s.awaitState("late", "CRASHED")
	equal(t, s.route("moved", "/count"), ok("2"))
	equal(t, s.route("late", "/count"), ok("1"))
	contains(t, s.status("moved").pick("worker", "dataLoss"), `other it went on without the work since snapshot "`+snapshot)
	contains(t, string(s.get("/v1/tenants/default/actors/moved/history")), `"dataLoss":"it went on without the work since`)

	must(t, lost.Signal(syscall.SIGCONT))
	for name, count := range map[string]string{"moved": "2", "late": "1"} {
		await(t, "the data of "+name+" to be set aside", func() bool { return s.status(name).at("salvage.0.worker") == "lost" })
		kept, err := os.ReadFile(s.status(name).at("salvage.0.path") + "/count")
		must(t, err)
		equal(t, string(kept), count)
	}
	equal(t, s.status("late").at("latestSnapshot"), "")
	await(t, "the old programs to end", func() bool { return !alive(old) && !alive(doc(job.at("pid"))) })
	s.awaitState("spared", "SUSPENDED")
	equal(t, s.route("spared", "/count"), ok("2"))
	equal(t, s.status("spared").pick("worker", "dataLoss"), "lost ")

	// What was set aside goes with the actor: at once, or when the worker next joins.
	s.do("default.actor.delete", `{"name":"moved","force":true,"wait":"80s"}`)
	await(t, "the salvage to go", func() bool { return len(lost.files("salvage/*")) == 1 })
	must(t, lost.Stop())
	s.do("default.actor.delete", `{"name":"late","force":true,"wait":"80s"}`)
	lost.start()
	await(t, "the rest to go", func() bool { return len(lost.files("salvage/*")) == 0 })
}

func TestExecutablesOnAnotherWorker(t *testing.T) {
	s := serve(t)
	w := s.worker("w")
	const there = `"workerSelector":{"matchLabels":{"name":"w"}},`
	s.submit("client", spec(there, "echo", `{{portFor "db"}}`))
	s.awaitRun("client", "message", "does not exist yet")
	db := s.execute("db", spec(`"ports":[{"name":"sql"}],`, "sleep", "600"))
	equal(t, db.at("worker")+" "+s.logs("client", "follow=true"), "local "+db.at("ports.0.port"))
	equal(t, s.cli("run", "--worker-selector", "name=w", "sh", "-c", "echo there; exit 3"), outcome{3, "there\n", ""})
	equal(t, s.cli("run", "--worker-selector", "name=w", "--terminal", "echo", "there"), outcome{0, "there\r\n", ""})

	pid := s.execute("kept", spec(there, "sleep", "600")).at("pid")
	w.Kill()
	w.start()
	s.Kill()
	s.start()
	// The worker first asks for the run's secrets, which may have to wait for the server's return.
	await(t, "the takeover", func() bool { return strings.Contains(s.logs("kept", "source=system"), "has taken the run over") })
	equal(t, s.runStatus("kept").pick("state", "pid"), "RUNNING "+pid)
	must(t, w.Stop())
	equal(t, s.runStatus("kept").pick("state", "interrupted"), "TERMINATED true")
	contains(t, s.api(http.MethodGet, executables+"kept/logs", "").body.at("error.message"), "which is down")
	folders := len(w.files("executables/*"))
	s.runVerb("delete", "kept")
	w.start()
	await(t, "its files to go", func() bool { return len(w.files("executables/*")) == folders-1 })
}

func TestATraceReachesTheWorker(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w", "--slots", "1")
	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	s.actor("first", "", program("guest"))
	s.actor("a", "", program("guest"))
	equal(t, s.route("first", "/count"), ok("1"))
	seen := s.fetch(http.MethodGet, s.RouterURL, "", "Roost-Actor", "default/a", "Traceparent", traceparent).body
	contains(t, seen.pick("Header.Traceparent.0", "Env"), traceparent+" [", `"TRACEPARENT=`+traceparent)
	history := s.get("/v1/tenants/default/actors/a/history")
	equal(t, strings.Join(history.each("principal"), " "), "admin router system worker:w")
	equal(t, strings.Join(history.each("traceparent"), " "), strings.Repeat(" "+traceparent, 3))
	for _, line := range []string{
		`roost_actor_operation_duration_seconds_count{code="OK",operation="resume",source="empty",template="default/a"} 1`,
		`roost_actor_operation_duration_seconds_count{code="OK",operation="suspend",source="",template="default/first"} 1`,
		`roost_actor_sleeps_total{cause="evicted"} 1`, `roost_scheduler_assignment_duration_seconds_count{outcome="assigned"} 2`,
		`roost_scheduler_eligible_workers_sum{constraint="none"} 2`, `roost_router_route_duration_seconds_count{code="OK",resume="triggered"} 2`,
		`roost_router_parking_wait_duration_seconds_count{code="OK"} 2`, "roost_scheduler_waiting_actors 0",
	} {
		s.awaitMetric(line)
	}
}
