package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestAnOldDiskUnderTheSameNameRollsNothingBack(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	first := s.worker("w")
	for _, name := range []string{"awake", "asleep"} {
		s.actor(name, `"onWorkerLoss":"RESTORE",`, program("roost-counter"))
		equal(t, s.route(name, "/"), ok("1"))
	}
	first.Kill()
	s.awaitState("awake", "CRASHED")
	s.awaitState("asleep", "CRASHED")
	second := s.worker("w")
	for _, name := range []string{"awake", "asleep"} {
		await(t, "its save to fail", func() bool { return s.status(name).pick("state", "failure") == "CRASHED DATA_LOSS" })
		for _, count := range []string{"1", "2", "3"} {
			equal(t, s.route(name, "/"), ok(count))
		}
		contains(t, s.reach("suspend", name).at("dataLoss"), "was gone from the worker")
	}
	equal(t, s.route("awake", "/"), ok("4"))
	second.Kill()
	s.awaitState("awake", "CRASHED")

	first.start()
	await(t, "its save to fail", func() bool { return s.status("awake").pick("state", "failure") == "CRASHED DATA_LOSS" })
	equal(t, s.route("awake", "/"), ok("4"))
	for _, name := range []string{"awake", "asleep"} {
		await(t, "the old data to be set aside", func() bool { return s.status(name).at("salvage") != "" })
		kept, err := os.ReadFile(filepath.Join(s.status(name).at("salvage.0.path"), "count"))
		must(t, err)
		equal(t, string(kept), "1")
	}
	must(t, first.Stop())
	second.start()
	await(t, "the other disk's too", func() bool { return s.status("awake").at("salvage.1") != "" })
}

func TestALossIsToldEvenIfTheNextStartFails(t *testing.T) {
	s := serve(t)
	broken, breakIt := flagFile(t)
	s.actor("a", `"onWorkerLoss":"RESTORE",`, "sh", "-c", `test ! -e "$1" && exec "$0"`, program("guest"), broken)
	dir := s.route("a", "/").body.at("Dir")
	s.route("a", "/exit")
	s.awaitState("a", "CRASHED")
	must(t, os.RemoveAll(dir))
	breakIt()
	equal(t, s.actorVerb("resume", "a").at("actor.status.crashCause"), "START_FAILED")
	must(t, os.Remove(broken))
	contains(t, s.reach("resume", "a").at("dataLoss"), "is lost")
}

func TestAGetThatIsNotAnsweredIsNotSentAgain(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w")
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	equal(t, s.fetch(http.MethodGet, s.RouterURL+"/drop", "", "Roost-Actor", "default/a").status, http.StatusBadGateway)
	equal(t, s.route("a", "/count"), ok("3"))
}

func TestNothingNewGoesToAWorkerThatIsNotConnected(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", "1h")
	large := s.worker("large", "--slots", "9")
	s.worker("small", "--slots", "1")
	s.actor("a", "", program("guest"))
	large.Kill()
	await(t, "the server to notice", func() bool { return s.get("/v1/workers/large").at("status.unreachable") == "true" })
	equal(t, s.reach("resume", "a").at("worker"), "small")
	large.start()
	s.actor("b", "", program("guest"))
	equal(t, s.reach("resume", "b").at("worker"), "large")
}

func TestOnlyActorsThatWouldHelpAreEvicted(t *testing.T) {
	s := serve(t, "--slots", "3", "--memory", "1Gi", "--drain-timeout", "1h", "--router-slot-wait", "80s")
	const large = `"resources":{"limits":{"memory":"1Gi"}},`
	for name, more := range map[string]string{"busy": large, "waits": large, "x": "", "y": "", "z": ""} {
		s.actor(name, more, program("guest"))
	}
	_, end := s.openEcho("busy")
	defer end()
	equal(t, s.route("x", "/count"), ok("1"))
	equal(t, s.route("y", "/count"), ok("1"))
	equal(t, s.request("roost.cmd.default.actor.resume", `{"name":"waits","wait":"500ms"}`).at("error.code"), "RESOURCE_EXHAUSTED")
	equal(t, s.status("x").at("state")+" "+s.status("y").at("state"), "RUNNING RUNNING")

	// A slot that an open request holds up is not waited for.
	s.do("default.actor.suspend", `{"name":"busy"}`)
	equal(t, s.route("z", "/count"), ok("1"))
	equal(t, s.status("busy").at("state")+" "+s.status("x").at("state"), "SUSPENDING SUSPENDED")
}
