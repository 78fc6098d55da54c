package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func limits(fields string) string { return `"resources":{"limits":{` + fields + `}},` }

func TestActorOverItsMemoryCrashesAlone(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(limits(`"memory":"128Mi"`), guestBox(), "greedy", "modest")
	s.reach("resume", "greedy")
	left := tracesIn(t, s.DataDir)
	sum := s.ask("modest", "grow", "48")
	s.route("greedy", "/do/grow?arg=512")
	status := s.awaitState("greedy", "CRASHED")
	equal(t, status.at("crashCause"), "MEMORY_LIMIT")
	contains(t, status.at("message"), "over its memory limit of 128Mi")
	equal(t, s.ask("modest", "sum", ""), sum)
	equal(t, strings.Contains(s.events("modest"), "Crashed"), false)

	// Saving and restoring it fit into its limit too.
	s.reach("suspend", "modest")
	left.awaitGone(t, s.Pid())
	equal(t, s.ask("modest", "sum", ""), sum)
}

func TestDiskLimit(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(limits(`"disk":"8Mi"`), guestBox(), "open", "hidden")
	for _, path := range []string{"/tmp/file", "/file"} {
		contains(t, s.ask("open", "fill", path), "no space left")
	}
	for actor, what := range map[string]string{"open": "fill", "hidden": "hide"} {
		s.route(actor, "/do/"+what+"?arg=/data/file")
		status := s.awaitState(actor, "CRASHED")
		equal(t, status.at("crashCause"), "DISK_LIMIT")
		contains(t, status.at("message"), "over its disk limit of 8Mi")
	}
	// It may start again to tidy up, and not to grow.
	s.reach("resume", "open")
	s.route("open", "/do/fill?arg=/data/more")
	equal(t, s.awaitState("open", "CRASHED").at("crashCause"), "DISK_LIMIT")
}

func TestProcessAndCPULimits(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(limits(`"processes":40`), guestBox(), "forks")
	contains(t, s.ask("forks", "spawn", "60"), "resource temporarily unavailable")
	equal(t, s.ask("forks", "spawn", "5"), "5")
	s.reach("suspend", "forks")

	s.sandboxed(limits(`"cpu":"50m"`), guestBox(), "spins")
	equal(t, s.ask("spins", "spin", "300ms"), "spun")
	throttled := 0.0
	for _, dir := range tracesIn(t, s.DataDir).dirs {
		stat, _ := os.ReadFile(filepath.Join(dir, "cpu.stat"))
		throttled += metricIn(string(stat), "nr_throttled")
	}
	equal(t, throttled > 0, true)
}

func TestSandboxSeesNothingOfTheWorker(t *testing.T) {
	s := serveWith(t, []string{"WORKERS_SECRET=hunter2"}, "--runsc", runsc(t))
	s.sandboxed("", guestBox(), "a", "b")
	equal(t, s.ask("b", "write", "/data/diary"), "written")
	diary := s.files("worker/actors/*/data/diary")
	equal(t, len(diary), 1)
	for _, path := range []string{filepath.Join(s.DataDir, "admin.token"), diary[0], "/data/../../" + filepath.Base(filepath.Dir(filepath.Dir(diary[0]))) + "/data/diary", "/etc/shadow"} {
		contains(t, s.ask("a", "read", path), "no such file")
	}
	for _, path := range []string{"/usr/made-by-a-sandbox", "/run/roost/actor", "/guest"} {
		contains(t, s.ask("a", "write", path), "error: ")
	}
	if seen := string(s.route("a", "/").body); strings.Contains(seen, "hunter2") || strings.Contains(seen, s.Token) || strings.Contains(seen, s.DataDir) {
		t.Fatal("it has the worker's environment:", seen)
	}
	for i, path := range []string{s.DataDir, filepath.Dir(s.DataDir), filepath.Dir(diary[0])} {
		status := s.execute(fmt.Sprint("peek", i), spec(boxed("", mount(path, "/peek")), "true"))
		contains(t, status.pick("state", "message"), "FAILED_TO_START no sandbox may see")
	}
}

func TestMountsWriteNothingToTheWorker(t *testing.T) {
	s := serveSandboxes(t)
	outer, inner := filepath.Dir(writeFile(t, "there", "outer")), writeFile(t, "inner", "inner")
	equal(t, s.output("over", spec(boxed("", mount(outer, "/app"), mount(inner, "/app/there")), "cat", "/app/there")), "inner")
	contains(t, s.execute("beside", spec(boxed("", mount(outer, "/app"), mount(inner, "/app/new")), "true")).pick("state", "message"), "FAILED_TO_START", "needs a path that exists")
	equal(t, exists(filepath.Join(outer, "new")), false)
}

func TestFailedSandboxIsNoWayToItsFallback(t *testing.T) {
	s := serveSandboxes(t)
	status := s.execute("job", spec(`"executionType":"SANDBOX","fallbackExecutionTypes":["PROCESS"],`, program("guest")))
	contains(t, status.pick("state", "message"), "FAILED_TO_START", "cannot be run in the sandbox")
}
