package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailedStartFreesItsSlotAndSaysWhy(t *testing.T) {
	s := serve(t, "--slots", "1")
	s.actor("missing", "", "/no/such/program")
	s.actor("exits", "", "sh", "-c", `printf 'no config \033[31m\377' >&2; exit 3`)
	s.actor("deaf", `"startTimeout":"1s",`, "sh", "-c", "echo $$; exec sleep 600")
	for name, cause := range map[string]string{
		"missing": "did not start: the program /no/such/program does not exist",
		"exits":   "exited with code 3 before it listened; its output ends: no config",
		"deaf":    "did not listen on $HOST:$PORT",
	} {
		reply := s.actorVerb("resume", name)
		equal(t, reply.at("error.code")+" "+reply.at("actor.status.state"), "FAILED_PRECONDITION CRASHED")
		contains(t, reply.at("error.message"), cause)
		contains(t, s.status(name).at("message"), cause)
	}
	_, pid, _ := strings.Cut(s.status("deaf").at("message"), "ends: ")
	equal(t, pid != "" && !alive(doc(pid)), true)
	contains(t, s.cli("actor", "get", "exits").out, `no config \x1b[31m?`)

	// The public gets no details.
	refused := s.route("exits", "/")
	equal(t, refused.status, http.StatusServiceUnavailable)
	equal(t, strings.Contains(string(refused.body), "no config"), false)

	s.actor("good", "", program("guest"))
	s.do("default.actor.resume", `{"name":"good"}`)
	s.do("default.actor.delete", `{"name":"deaf"}`)
}

func TestAStartCanBeCalledOff(t *testing.T) {
	s := serve(t, "--start-timeout", "1h")
	s.actor("a", "", "sleep", "600")
	s.do("default.actor.resume", `{"name":"a"}`)
	suspended := s.actorVerb("suspend", "a")
	equal(t, suspended.at("actor.status.state")+" "+suspended.at("actor.status.latestSnapshot"), "SUSPENDED ")
	s.do("default.actor.resume", `{"name":"a"}`)
	s.do("default.actor.delete", `{"name":"a","force":true,"wait":"80s"}`)
	s.awaitMetric(`roost_worker_slots_used{worker="local"} 0`)
}

func TestACrashedProgramComesBackWithItsDirectory(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.actorVerb("suspend", "a")
	dir := s.route("a", "/").body.at("Dir")
	must(t, os.WriteFile(filepath.Join(dir, "count"), []byte("41"), 0o600))

	// The program got the request, so it is not sent again.
	equal(t, s.route("a", "/exit").status, http.StatusBadGateway)
	contains(t, s.awaitState("a", "CRASHED").at("message"), "exited with code 1", "asked to exit")
	equal(t, s.route("a", "/count"), ok("42"))

	// Without the directory, the snapshot serves only when someone says so, and the loss is stated.
	s.route("a", "/exit")
	s.awaitState("a", "CRASHED")
	must(t, os.RemoveAll(dir))
	s.refuses("actor resume a", "is gone from the worker")
	s.succeeds("actor resume a --force")
	equal(t, s.route("a", "/count"), ok("2"))
	contains(t, s.status("a").at("message"), "work since the latest snapshot is lost")
}

func TestAProgramThatIgnoresSIGTERMIsKilled(t *testing.T) {
	s := serve(t, "--stop-grace-period", "1h")
	never, _ := flagFile(t)
	s.actorOf("a", "", spec(`"stopGracePeriod":"100ms",`, "sh", "-c", `"$@" & wait`, "wrapper", program("guest"), "-exit-after", never))
	pid := s.route("a", "/pid").body
	equal(t, alive(pid), true)
	contains(t, s.actorVerb("suspend", "a").at("actor.status"), `"state":"SUSPENDED"`, "was killed")
	equal(t, alive(pid), false)
}

func TestAFailedSaveKeepsTheData(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	area := s.files("snapshots/*")[0]
	must(t, os.Rename(area, area+".away"))
	failed := s.actorVerb("suspend", "a")
	equal(t, failed.at("actor.status.state")+" "+failed.at("actor.status.latestSnapshot"), "CRASHED ")
	contains(t, failed.at("error.message"), "stays on the worker")
	must(t, os.Rename(area+".away", area))
	equal(t, s.actorVerb("suspend", "a").at("actor.status.state"), "SUSPENDED")
	equal(t, s.route("a", "/count"), ok("2"))
}

func TestADamagedSnapshotIsNeverRun(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.actorVerb("suspend", "a")
	data, manifest := s.files("snapshots/*/*/*.tar.zst")[0], s.files("snapshots/*/*/*.json")[0]
	refused := func(code, cause string) {
		t.Helper()
		reply := s.actorVerb("resume", "a")
		equal(t, reply.at("error.code"), code)
		contains(t, reply.at("actor.status.message"), cause)
	}
	flipBit(t, data, 40)
	refused("DATA_LOSS", "does not match its digest")
	flipBit(t, data, 40)
	flipBit(t, manifest, len(`{"format":`))
	refused("FAILED_PRECONDITION", "has format 3")
	flipBit(t, manifest, len(`{"format":`))
	must(t, os.Rename(data, data+".away"))
	refused("DATA_LOSS", "is missing")
	must(t, os.Rename(data+".away", data))
	equal(t, s.route("a", "/count"), ok("2"))
}

func flipBit(t *testing.T, path string, offset int) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	content[offset] ^= 2
	must(t, os.WriteFile(path, content, 0o600))
}

func TestFreedSlotsGoToWaitingActorsInOrder(t *testing.T) {
	s := serve(t, "--slots", "1", "--evict-after", "1h")
	names := []string{"first", "z", "y", "x"}
	for _, name := range names {
		s.actor(name, "", program("guest"))
		must(t, s.conn.Publish("roost.cmd.default.actor.resume", []byte(`{"name":"`+name+`","wait":"80s"}`)))
		await(t, name+" to be wanted", func() bool { return s.status(name).at("goal") == "RUNNING" })
	}
	for _, name := range names {
		s.awaitState(name, "RUNNING")
		s.actorVerb("suspend", name)
	}
}

func TestAnIdleActorSleepsButNotUnderAnOpenRequest(t *testing.T) {
	s := serve(t, "--drain-timeout", "1ms")
	s.actor("busy", `"idle":{"suspendAfter":"1s"},`, program("guest"))
	s.actor("idle", `"idle":{"suspendAfter":"1500ms"},`, program("guest"))
	echo, end := s.openEcho("busy")
	equal(t, s.route("idle", "/count"), ok("1"))
	s.awaitState("idle", "SUSPENDED")
	must(t, echo("still here"))
	end()
	s.awaitState("busy", "SUSPENDED")
	equal(t, s.route("idle", "/count"), ok("2"))
}

func TestAServerWithoutSlotsRunsNothing(t *testing.T) {
	s := serve(t, "--slots", "0")
	s.actor("a", "", program("guest"))
	equal(t, s.get("/v1/workers").at("items"), "[]")
	contains(t, s.request("roost.cmd.default.actor.resume", `{"name":"a"}`).at("error.message"), "no worker offers slots")
}
