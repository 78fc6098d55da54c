package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestDamagedMemoryNeverRuns(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed("", guestBox(), "a")
	equal(t, s.ask("a", "add", ""), "1")
	older := s.reach("suspend", "a").at("latestSnapshot")

	// Damage in the cache costs only a download.
	flip(t, s.files("worker/cache/*/pages.img"))
	equal(t, s.ask("a", "add", ""), "2")
	s.awaitMetric(`roost_snapshot_restores_total{from="server"} 1`)

	latest := s.reach("suspend", "a").at("latestSnapshot")
	flip(t, s.files("worker/cache/*/pages.img"))
	flip(t, s.files("snapshots/*/"+latest+"/*.tar.zst"))
	refusal := s.actorVerb("resume", "a")
	equal(t, refusal.at("error.code"), "DATA_LOSS")
	contains(t, refusal.at("error.message"), "does not match its digest", older)
	equal(t, len(s.files("worker/actors/*/process.jsonl")), 0)
	s.do("default.actor.revert", `{"name":"a","wait":"80s","snapshot":"`+older+`"}`)
	equal(t, s.ask("a", "add", ""), "2")
}

func TestDamagedGoldenSnapshotIsPassedOver(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(golden, guestBox(), "a")
	flip(t, s.files("worker/cache/*/pages.img"))
	flip(t, s.files("snapshots/*/*/*.tar.zst"))
	equal(t, s.ask("a", "add", "")+s.lastStart("a").at("source"), "1EMPTY")
	contains(t, s.Log(), "does not match its digest")
}

func TestRestoreThatNeverAnswersEnds(t *testing.T) {
	flag, raise := flagFile(t)
	// A spare that is ready in time has begun its restore before the flag is raised.
	s := serve(t, "--spare-sandboxes", "0", "--runsc", otherRunsc(t, fmt.Sprintf(`case "$*" in *" restore "*) [ -e '%s' ] && exec sleep 600;; esac`, flag)))
	s.sandboxed(`"startTimeout":"8s",`, guestBox(), "a")
	equal(t, s.ask("a", "add", ""), "1")
	s.reach("suspend", "a")
	raise()
	s.do("default.actor.resume", `{"name":"a"}`)
	await(t, "the restore", func() bool {
		records := s.files("worker/actors/*/process.jsonl")
		return len(records) == 1 && len(s.files("worker/actors/*/checkpoint.spent")) == 1 && lines(records[0]) == 2
	})
	left := tracesIn(t, s.DataDir)
	contains(t, s.awaitState("a", "CRASHED").at("message"), "gVisor had not started it after")
	left.awaitGone(t, s.Pid())
	must(t, os.Remove(flag))
	equal(t, s.ask("a", "add", ""), "2")
}

func lines(path string) (count int) {
	text, _ := os.ReadFile(path)
	for _, b := range text {
		if b == '\n' {
			count++
		}
	}
	return count
}

func TestMemoryThatCannotBeSavedStaysFrozen(t *testing.T) {
	flag, raise := flagFile(t)
	// gVisor is given a directory in which it cannot write.
	s := serve(t, "--runsc", otherRunsc(t, fmt.Sprintf(`case "$*" in *" checkpoint "*) [ -e '%s' ] && for a; do [ "$last" = --image-path ] && : > "$a/pages.img"; last=$a; done;; esac`, flag)))
	s.sandboxed(limits(`"memory":"256Mi","cpu":"2"`), guestBox(), "a")
	raise()
	for _, count := range []string{"1", "2"} {
		equal(t, s.ask("a", "add", ""), count)
		contains(t, s.actorVerb("suspend", "a").at("error.message"), "stays frozen")
		equal(t, s.status("a").pick("state", "crashCause"), "CRASHED SAVE_FAILED")
	}
	must(t, os.Remove(flag))
	s.reach("suspend", "a")
	equal(t, s.ask("a", "add", "")+s.status("a").at("dataLoss"), "3")

	raise()
	s.actorVerb("suspend", "a")
	left := tracesIn(t, s.DataDir)
	s.reach("delete", "a")
	left.awaitGone(t, s.Pid())
}

func TestMemoryGoesOnlyWhereItFits(t *testing.T) {
	gvisor := runsc(t)
	s := serveWorkers(t)
	old := s.worker("old", "--runsc", gvisor)
	s.sandboxed("", guestBox(), "strict")
	s.sandboxed(`"snapshots":{"onMismatch":"COLD_BOOT"},`, guestBox(), "lenient", "unborn")
	for _, actor := range []string{"strict", "lenient"} {
		equal(t, s.ask(actor, "add", "")+s.ask(actor, "write", "/data/file"), "1written")
		s.reach("suspend", actor)
	}

	// The worker with more room, where it did not run, is of another build.
	s.worker("new", "--runsc", otherRunsc(t, ""), "--slots", "200")
	for _, actor := range []string{"strict", "lenient"} {
		s.do("default.actor.fork", `{"name":"fork-`+actor+`","from":"`+actor+`"}`)
		equal(t, s.ask("fork-"+actor, "add", "")+s.status("fork-"+actor).at("worker"), "2old")
	}

	must(t, old.Stop())
	refusal := s.actorVerb("resume", "strict")
	equal(t, refusal.pick("error.code")+s.status("strict").at("state"), "FAILED_PRECONDITIONSUSPENDED")
	contains(t, refusal.at("error.message"), "needs the runsc build sha256:", "`force`")
	equal(t, s.route("strict", "/do/add").status, http.StatusServiceUnavailable)
	s.do("default.actor.resume", `{"name":"strict","force":true,"wait":"80s"}`)
	for _, actor := range []string{"strict", "lenient"} {
		equal(t, s.ask(actor, "add", "")+s.ask(actor, "read", "/data/file"), "1written")
		contains(t, s.status(actor).at("dataLoss"), "its memory is dropped", "runsc build")
	}
	equal(t, s.ask("unborn", "add", "")+s.lastStart("unborn").pick("source", "dataLoss"), "1EMPTY ")
}

func TestMemoryIsNotRestoredOverChangedFiles(t *testing.T) {
	s := serveSandboxes(t)
	held, closed := writeFile(t, "held", "one"), writeFile(t, "closed", "one")
	s.sandboxed("", spec(boxed("", mount(filepath.Dir(held), "/app"), mount(filepath.Dir(closed), "/settings")), "/guest", "/settings/closed"), "a")
	equal(t, s.ask("a", "add", "")+s.ask("a", "hold", "/app/held")+s.ask("a", "read", "/settings/closed"), "1heldone")
	s.reach("suspend", "a")
	must(t, os.WriteFile(closed, []byte("two"), 0o600))
	must(t, os.WriteFile(held, []byte("two"), 0o600))
	contains(t, s.actorVerb("resume", "a").at("error.message"), "has /app/held open", "`force`")
	must(t, os.WriteFile(held, []byte("one"), 0o600))
	equal(t, s.ask("a", "add", "")+s.ask("a", "read", "/settings/closed"), "2two")
}

func TestSandboxNeverBecomesAProcessUnasked(t *testing.T) {
	s := serve(t, "--runsc", "/nonexistent/runsc")
	equal(t, s.get("/v1/workers/local").at("spec.sandbox"), "")
	s.actorOf("strict", golden, spec(`"executionType":"SANDBOX",`, program("guest")))
	contains(t, s.request("roost.cmd.default.actor.resume", `{"name":"strict"}`).at("error.message"), "can run sandboxes", "roost doctor")
	s.submit("job", spec(`"executionType":"SANDBOX",`, "true"))
	contains(t, s.runStatus("job").pick("state", "message"), "PENDING", "can run sandboxes")
	await(t, "the template to say why it waits", func() bool {
		return s.get("/v1/tenants/default/templates/strict").at("status.message") != ""
	})

	const fallback = `"executionType":"SANDBOX","fallbackExecutionTypes":["PROCESS"],`
	s.sandboxed("", spec(fallback, program("guest")), "lenient")
	equal(t, s.route("lenient", "/count"), ok("1"))
	s.reach("suspend", "lenient")
	equal(t, s.route("lenient", "/count"), ok("2"))
	equal(t, s.status("lenient").at("executionType"), "PROCESS")
	s.execute("other", spec(fallback, "true"))
	equal(t, s.awaitEnd("other").pick("state", "executionType"), "FINISHED PROCESS")

	checkup := s.cli("doctor", "--runsc", "/nonexistent/runsc")
	equal(t, checkup.code, 1)
	contains(t, checkup.out+checkup.err, `"/nonexistent/runsc" is not found`, "Install a release of gVisor")
}

func TestAWakeThatIsNotReadyKeepsTheOnlyCopyOfItsMemory(t *testing.T) {
	s := serveSandboxes(t, "--max-paused", "0")
	open := `{"name":"open","type":"EXECUTABLE","executableProbe":{"executableTemplate":{"executablePath":"/usr/bin/test","args":["!","-s","/data/shut"]}}}`
	s.sandboxed(`"maxUnsavedAge":"0s","startTimeout":"8s",`, spec(boxed("")+probes(open), "/guest"), "a")
	equal(t, s.ask("a", "add", "")+s.ask("a", "write", "/data/shut"), "1written")
	s.reach("pause", "a")
	await(t, "a checkpoint in place of the sandbox", func() bool {
		return len(s.files("worker/actors/*/checkpoint/seal.json")) == 1 && len(s.files("worker/actors/*/sandbox.json")) == 0
	})
	contains(t, s.actorVerb("resume", "a").at("error.message"), "was not ready within", "resume with `force`")
	must(t, os.Truncate(s.files("worker/actors/*/data/shut")[0], 0))
	s.reach("resume", "a")
	equal(t, s.ask("a", "add", "")+s.status("a").at("dataLoss"), "2")
}
