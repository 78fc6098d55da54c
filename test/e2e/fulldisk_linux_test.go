package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASandboxThatFillsTheDiskIsStoppedAlone(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--runsc", runsc(t))
	s.onDiskOf("400m")
	s.start()
	greedy, modest := s.user("greedy"), s.user("modest")
	greedy.work("work", "", "hog", "large")
	modest.work("work", "", "a")
	modest.addUpTo("a", 1)

	greedy.route("hog", "/flood")
	status := greedy.await("hog", "state", "CRASHED")
	contains(t, status.pick("crashCause", "message"), "DISK_LIMIT", "filling its worker's disk")
	greedy.refused("actor resume hog", "RESOURCE_EXHAUSTED", "has filled its worker's disk", "have the admin make room")

	// Memory that the disk has no room for stays where it is.
	greedy.post("large", "/grow?mib=250")
	greedy.addUpTo("large", 1)
	greedy.refused("actor suspend large", "RESOURCE_EXHAUSTED", "the worker's disk has room for")
	equal(t, greedy.post("large", "/add"), "2")

	modest.run("actor suspend a")
	equal(t, modest.post("a", "/add"), "2")
	equal(t, strings.Contains(s.Log(), "the disk is low"), false)
	s.succeeds("tenant delete greedy --cascade --yes")
	equal(t, len(s.files("worker/actors/*/data/flood")), 0)
}

func TestAProcessThatFillsTheDiskIsStoppedAlone(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	outside := s.onDiskOf("256m")
	s.start()
	s.actor("modest", "", program("guest"))
	equal(t, s.route("modest", "/count"), ok("1"))
	const flood = `while :; do head -c 262144 /dev/zero; done >>"$0"`
	s.execute("hog", spec("", "sh", "-c", flood, outside))
	await(t, "its end", func() bool { return s.get("/v1/tenants/default/executables/hog").at("status.state") == "FINISHED" })
	contains(t, s.get("/v1/tenants/default/executables/hog").at("status.message"), "was killed for filling its worker's disk")
	equal(t, s.route("modest", "/count"), ok("2"))
	equal(t, strings.Contains(s.Log(), "the disk is low"), false)
}

func TestATenantsSnapshotsLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--slots", "0")
	s.onDiskOf("128m")
	s.start()
	s.worker("w")
	greedy := s.boundsGuests("greedy")
	s.boundsGuests("other", "a")
	s.do("greedy.template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+
		spec("", "sh", "-c", `head -c 4000000 /dev/urandom >noise; exec "$0"`, program("guest"))+`}}`)
	var refusal string
	for i := 0; refusal == ""; i++ {
		name := fmt.Sprint("a", i)
		if refusal = s.request("roost.cmd.greedy.actor.create", createBody(name, "t")).at("error.message"); refusal == "" {
			refusal = greedy.request("roost.cmd.greedy.actor.resume", `{"name":"`+name+`","wait":"80s"}`).at("error.message")
			greedy.request("roost.cmd.greedy.actor.suspend", `{"name":"`+name+`","wait":"80s"}`)
		}
	}
	contains(t, refusal, "over its share of the server's disk", "snapshotBytes")
	equal(t, s.boundsCount("other/a"), ok("1"))
	equal(t, strings.Contains(s.Log(), "the disk is low"), false)

	s.succeeds("tenant update greedy --max-snapshot-bytes 1Gi")
	s.do("greedy.actor.create", createBody("allowed", "t"))
}

func TestAFullDiskLetsAServerStartAndDelete(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	filler := s.onDiskOf("256m")
	s.start()
	s.user("acme")
	s.counters("acme", "a", "b", "c")
	for _, name := range []string{"a", "b", "c"} {
		equal(t, s.countIn("acme", name), ok("1"))
	}
	s.succeeds("actor suspend c -t acme")
	await(t, "the reserve", func() bool { return len(s.files("reserve")) == 1 })
	// What each step frees is taken again before the next.
	refill := func() {
		fillUntil(t, filler, 0, "a full disk", func() bool { return s.hasMetric("roost_disk_free_bytes 0") })
	}
	refill()
	s.succeeds("actor delete a -t acme --force --yes")
	refill()
	s.Kill()
	fill(t, filler, 0)
	s.start()
	for _, line := range []string{"token revoke acme --yes", "tenant delete acme --cascade --yes"} {
		refill()
		s.succeeds(line)
	}
	must(t, os.Remove(filler))
	contains(t, s.cli("admin", "verify").out, "ok: ")
}

func TestADeletedActorsSnapshotsLeaveEveryCache(t *testing.T) {
	s := serveWorkers(t)
	workers := map[string]*worker{"present": s.worker("present"), "away": s.worker("away")}
	for name := range workers {
		for _, actor := range []string{name, name + "-kept"} {
			s.actor(actor, "", "sh", "-c", fmt.Sprintf(`echo %s >name; exec "$0"`, actor), program("guest"))
			s.pin(actor, name)
			s.reach("resume", actor)
			s.reach("suspend", actor)
		}
		equal(t, len(workers[name].files("cache/*")), 2)
	}
	must(t, workers["away"].Stop())
	s.succeeds("actor delete present --yes")
	s.succeeds("actor delete away --yes")
	workers["away"].start()
	for name, w := range workers {
		digest := s.get("/v1/tenants/default/snapshots/" + s.status(name+"-kept").at("latestSnapshot")).at("spec.content.digest")
		await(t, "the cache of "+name+" to shrink", func() bool { return len(w.files("cache/*")) == 1 })
		contains(t, filepath.Base(w.files("cache/*")[0]), strings.TrimPrefix(digest, "sha256:"))
	}
}
