package e2e_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// checkSnapshotInService leaves selfapi.py of actor a at the count 2, and its latest snapshot at 1.
func checkSnapshotInService(t *testing.T, s *server) {
	t.Helper()
	a := selfCaller{s, "default", "a"}
	stream, err := open(t.Context(), http.MethodGet, s.RouterURL+"/stream", nil, "Roost-Actor", "default/a")
	must(t, err)
	defer func() { _ = stream.Body.Close() }()
	lines := bufio.NewReader(stream.Body)
	_, err = lines.ReadString('\n')
	must(t, err)
	before, saved := a.status(), s.reach("snapshot", "a")
	equal(t, saved.pick("state", "attempt", "snapshots.0"), "RUNNING "+before.at("attempt")+" "+saved.at("latestSnapshot"))
	equal(t, a.ok("POST", "/count", "").pick("ram", "disk"), "1 1")
	rest, err := io.ReadAll(lines)
	must(t, err)
	equal(t, string(rest), "after\n")

	// A command outlasts it too.
	command := make(chan outcome, 1)
	go func() {
		command <- s.cli("actor", "exec", "a", "--", "sh", "-c", `touch began; until [ "$(cat count)" = 2 ]; do sleep 0.05; done; echo ended`)
	}()
	await(t, "the command", func() bool { return len(s.files("worker/actors/*/data/began")) > 0 })
	contains(t, s.succeeds("actor snapshot a"), "is saved in snapshot")
	equal(t, timeIn(t, a.status(), "saveTime").After(timeIn(t, saved, "saveTime")), true)
	equal(t, a.ok("POST", "/count", "").pick("ram", "disk"), "2 2")
	equal(t, <-command, outcome{out: "ended\n"})
}

func timeIn(t *testing.T, d doc, path string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, d.at(path))
	must(t, err)
	return parsed
}

func awakeTime(t *testing.T, status doc) time.Duration {
	t.Helper()
	parsed, err := time.ParseDuration(status.at("usage.awakeTime"))
	must(t, err)
	return parsed
}

func TestAProcessIsSavedAndGoesOn(t *testing.T) {
	s := serve(t, "--keep-snapshots", "2", "--sweep-interval", "1ms", "--usage-interval", "200ms")
	s.actorOf("a", "", selfProgram(t, ""))
	a := selfCaller{s, "default", "a"}
	contains(t, s.succeeds("actor snapshot a"), "has nothing to save")
	checkSnapshotInService(t, s)
	s.reach("revert", "a")
	equal(t, a.ok("POST", "/count", "").pick("ram", "disk"), "1 2")
	s.reach("pause", "a")
	equal(t, s.reach("snapshot", "a").at("state"), "PAUSED")
	equal(t, a.ok("POST", "/count", "").pick("ram", "disk"), "2 3")

	// Time is counted while it stays awake, and the tenant's sum outlasts the actor.
	await(t, "a second to be counted", func() bool { return a.status().number("usage.awakeSeconds") >= 1 })
	status, stored := s.reach("suspend", "a"), 0
	for i := 0; status.at("snapshots."+strconv.Itoa(i)) != ""; i++ {
		stored += s.get("/v1/tenants/default/snapshots/" + status.at("snapshots."+strconv.Itoa(i))).number("spec.content.sizeBytes")
	}
	equal(t, status.number("usage.storedBytes"), stored)
	sums := "usage.awakeSeconds usage.snapshotBytes"
	equal(t, s.tenantStatus("default").pick(strings.Fields(sums)...), status.pick("usage.awakeSeconds", "usage.storedBytes"))
	s.succeeds("actor delete a --yes")
	await(t, "the sums in a change", func() bool {
		changes := s.request("roost.query._.changes", `{"after":"0","kind":"tenant"}`).each("object.status")
		return doc(changes[len(changes)-1]).pick(strings.Fields(sums)...) == status.at("usage.awakeSeconds")+" 0"
	})
	equal(t, s.api(http.MethodPost, "/v1/admin/verify", "").status, http.StatusOK)
}

func TestLossAndAwakeTimeEndWithALostWorker(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	w1 := s.worker("w1")
	s.actorOf("a", `"maxUnsavedAge":"1s","onWorkerLoss":"RESTORE",`, selfProgram(t, ""))
	a := selfCaller{s, "default", "a"}
	equal(t, a.ok("POST", "/count", "").at("disk"), "1")
	written, since := time.Now(), timeIn(t, a.status(), "usage.awakeSince")
	await(t, "a snapshot", func() bool {
		return a.status().at("saveTime") != "" && timeIn(t, a.status(), "saveTime").After(written)
	})
	equal(t, a.ok("GET", "/", "").at("ram"), "1")
	s.actorOf("b", `"maxUnsavedAge":"1h",`, spec("", program("guest")))
	equal(t, s.route("b", "/count"), ok("1"))

	w1.Kill()
	killed, crashed := time.Now(), s.awaitState("a", "CRASHED")
	heartbeat := timeIn(t, s.get("/v1/workers/w1"), "status.lastHeartbeatTime")
	equal(t, heartbeat.Before(killed.Add(2*time.Second)), true)
	equal(t, awakeTime(t, crashed), heartbeat.Sub(since))

	s.worker("w2")
	equal(t, a.ok("GET", "/", "").pick("ram", "disk"), "0 1")
	equal(t, s.awaitState("b", "CRASHED").pick("unsavedOn", "latestSnapshot"), "w1 ")
	w1.start() // which ends the program that it left
	await(t, "its data to be set aside", func() bool { return a.status().at("salvage") != "" })

	// One that nobody has woken meanwhile is saved unasked.
	equal(t, s.awaitState("b", "SUSPENDED").at("unsavedOn"), "")
	equal(t, s.route("b", "/count"), ok("2"))
}

func TestACrashIsNoticedWhileASnapshotWaitsForTheStore(t *testing.T) {
	t.Parallel()
	bucket := startS3(t)
	s := newServerOn(t, bucket.S3, "")
	s.start()
	die, raise := flagFile(t)
	s.actor("a", "", "sh", "-c", `"$0" & until [ -e "$1" ]; do sleep 0.05; done; echo words >last; exit 3`, program("guest"), die)
	bucket.Down.Store(true)
	equal(t, s.route("a", "/count"), ok("1"))
	before := bucket.Refused.Load()
	s.do("default.actor.snapshot", `{"name":"a"}`)
	await(t, "the upload", func() bool { return bucket.Refused.Load() > before })
	raise()
	contains(t, s.awaitState("a", "SUSPENDING").at("message"), "code 3")
	bucket.Down.Store(false)
	await(t, "its data to be saved", func() bool { return s.status("a").pick("state", "unsavedOn") == "CRASHED " })
	must(t, os.Remove(die))
	equal(t, s.cli("actor", "exec", "a", "--", "cat", "last"), outcome{out: "words\n"})
}

func TestAwakeTimeEndsWithAKilledServer(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("roost-counter"))
	since := timeIn(t, s.reach("resume", "a"), "usage.awakeSince")
	await(t, "a heartbeat", func() bool { return len(s.files("worker/heartbeat")) > 0 })
	s.Kill()
	killed := time.Now()
	await(t, "some downtime", func() bool { return time.Since(killed) > 2*time.Second })
	s.start()
	if awake := awakeTime(t, s.awaitState("a", "CRASHED")); awake <= 0 || awake > killed.Sub(since)+time.Second {
		t.Fatalf("it was awake for %s, and %s are counted", killed.Sub(since), awake)
	}
}
