package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

const pauses = `"idle":{"pauseAfter":"1h"},`

func TestAPauseFreezesTheWholeTreeAndKeepsItsMemory(t *testing.T) {
	s := serve(t, "--slots", "1", "--drain-timeout", "50ms", "--max-paused", "1", "--stop-grace-period", "1h")
	s.actor("a", "", "sh", "-c", `setsid "$0" & wait`, program("guest"))
	s.actor("b", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	pid := s.route("a", "/pid").body
	echo, end := s.openEcho("a")
	defer end()
	equal(t, s.cli("actor", "pause", "a").out, "actor \"default/a\" is PAUSED\n")
	await(t, "the program to stand still", func() bool { return frozen(pid) })
	equal(t, echo("too late") != nil, true)
	s.awaitMetric(`roost_worker_slots_used{worker="local"} 0`)
	equal(t, s.actorVerb("resume", "a").at("resumed")+s.actorVerb("resume", "a").at("resumed"), "truefalse")
	equal(t, s.route("a", "/count"), ok("2"))
	equal(t, s.route("a", "/pid"), ok(string(pid)))

	// One too many: the older is suspended, and gets to save.
	s.reach("pause", "a")
	s.reach("resume", "b")
	s.reach("pause", "b")
	equal(t, s.awaitState("a", "SUSPENDED").at("message"), "")
	equal(t, s.route("a", "/count"), ok("3"))
	equal(t, s.status("b").at("state"), "PAUSED")
	s.stop()
	s.start()
	equal(t, s.status("b").at("state"), "SUSPENDED")
}

func TestAnIdleActorPausesAndThenSuspends(t *testing.T) {
	s := serve(t)
	s.actor("a", `"idle":{"pauseAfter":"10ms","suspendAfter":"3s"},`, program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.awaitState("a", "SUSPENDED")
	contains(t, s.events("a"), "ActorStarted ActorPauseRequested ActorPauseStarted ActorPaused ActorSuspendRequested")
	equal(t, s.route("a", "/count"), ok("2"))
}

func TestOnlyARequestThatIsStillWantedHoldsAnActorAwake(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w")
	for _, name := range []string{"request", "socket", "clock"} {
		s.actor(name, `"idle":{"pauseAfter":"200ms"},`, program("guest"))
	}
	ctx, abort := context.WithCancel(t.Context())
	defer abort()
	go func() {
		if reply, err := open(ctx, http.MethodGet, s.RouterURL+"/hang", nil, "Roost-Actor", "default/request"); err == nil {
			_ = reply.Body.Close()
		}
	}()
	//nolint:bodyclose // Dial does
	socket, _, err := websocket.Dial(t.Context(), s.RouterURL+"/socket", &websocket.DialOptions{HTTPHeader: http.Header{"Roost-Actor": {"default/socket"}}})
	must(t, err)
	s.awaitState("request", "RUNNING")
	s.reach("resume", "clock")
	s.awaitState("clock", "PAUSED")
	equal(t, s.status("request").at("state")+" "+s.status("socket").at("state"), "RUNNING RUNNING")
	abort()
	must(t, socket.CloseNow())
	s.awaitState("request", "PAUSED")
	s.awaitState("socket", "PAUSED")
}

func TestTheLeastRecentlyUsedIdleActorMakesRoom(t *testing.T) {
	s := serveWorkers(t, "--router-slot-wait", "80s")
	// One worker, since across two the order is only as exact as their answers are quick.
	s.worker("one", "--slots", "3", "--evict-after", "1ns")
	states := func() string { return strings.Join(s.get("/v1/tenants/default/actors").each("status.state"), " ") }
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		s.actor(name, map[string]string{"b": pauses}[name], program("guest"))
	}
	// The oldest is busy, and the next has been used again since.
	_, end := s.openEcho("a")
	defer end()
	for i, name := range []string{"c", "b", "c", "d"} {
		equal(t, fmt.Sprint(i, s.route(name, "/count").status), fmt.Sprint(i, http.StatusOK))
	}
	equal(t, states(), "RUNNING PAUSED RUNNING RUNNING SUSPENDED")
	equal(t, s.route("e", "/count"), ok("1"))
	equal(t, states(), "RUNNING PAUSED SUSPENDED RUNNING RUNNING")
}

func TestAPausedActorWhoseWorkerIsFullMoves(t *testing.T) {
	s := serveWorkers(t)
	s.worker("one", "--slots", "1")
	s.actor("a", "", program("guest"))
	s.actor("b", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.reach("pause", "a")
	s.reach("resume", "b")
	s.worker("two")
	equal(t, s.route("a", "/count"), ok("2"))
	equal(t, s.status("a").at("worker")+" "+s.status("b").at("state"), "two RUNNING")
}

func TestACrashLoopBacksOffAndATemplateCanAskToStayCrashed(t *testing.T) {
	s := serve(t, "--crash-backoff", "1h")
	s.actor("loop", "", "sh", "-c", "exit 1")
	for range 5 {
		equal(t, s.route("loop", "/").status, http.StatusServiceUnavailable)
	}
	equal(t, s.status("loop").pick("crashes", "crashCause"), "2 START_FAILED")
	equal(t, s.actorVerb("resume", "loop").at("actor.status.crashes"), "3")
	s.awaitMetric(`roost_actor_crashes_total{cause="start_failed",template="default/loop"} 3`)

	s.actor("stays", `"onCrash":"STAY_CRASHED",`, program("guest"))
	s.route("stays", "/exit")
	equal(t, s.awaitState("stays", "CRASHED").at("crashCause"), "EXITED")
	equal(t, s.route("stays", "/count").status, http.StatusServiceUnavailable)

	// A drain saves its data, and leaves it as it was.
	s.do("_.worker.drain", `{"name":"local","wait":"80s"}`)
	s.do("_.worker.resume", `{"name":"local"}`)
	contains(t, s.status("stays").pick("state", "crashCause", "latestSnapshot", "message"), "CRASHED EXITED stays-", "asked to exit")
	equal(t, s.route("stays", "/count").status, http.StatusServiceUnavailable)
	s.reach("resume", "stays")
	equal(t, s.route("stays", "/count"), ok("1"))
}
