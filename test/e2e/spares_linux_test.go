package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// sandboxIDs are those of the actors or of the spares.
func (s *server) sandboxIDs(folder string) (ids []string) {
	for _, path := range s.files("worker/" + folder + "/*/sandbox.json") {
		text, _ := os.ReadFile(path) // it has just ended
		ids = append(ids, doc(text).at("id"))
	}
	return ids
}

// wakesInSpare has a request wake an actor, which must be the only one awake, once there is a spare.
func (s *server) wakesInSpare(request func()) bool {
	s.t.Helper()
	await(s.t, "a spare", func() bool {
		return metricIn(string(s.get("/metrics")), "roost_spare_sandboxes") > 0
	})
	spares := s.sandboxIDs("spares")
	request()
	awake := s.sandboxIDs("actors")
	equal(s.t, len(awake), 1)
	return slices.Contains(spares, awake[0])
}

func TestASpareSandboxBecomesWhicheverActorWakes(t *testing.T) {
	s := serveSandboxes(t, "--spare-sandboxes", "1")
	settings := filepath.Dir(writeFile(t, "word", "one"))
	s.sandboxed(golden, spec(boxed("", mount(settings, "/settings")), "/guest"), "a", "b")
	equal(t, s.ask("a", "add", "")+s.ask("a", "write", "/data/first"), "1written")
	s.reach("suspend", "a")

	equal(t, s.wakesInSpare(func() { equal(t, s.ask("b", "name", ""), "b") }), true)
	contains(t, s.ask("b", "read", "/data/first"), "no such file")
	contains(t, s.ask("b", "write", "/run/roost/actor"), "read-only")
	s.reach("suspend", "b")
	equal(t, s.wakesInSpare(func() { equal(t, s.ask("a", "add", "")+s.ask("a", "name", ""), "2a") }), true)
	equal(t, s.ask("a", "read", "/data/first")+s.ask("a", "write", "/data/second"), "writtenwritten")
	equal(t, s.cli("actor", "exec", "a", "--", "ls", "/data").out, "first\nsecond\n")
	s.reach("suspend", "a")
	equal(t, s.wakesInSpare(func() { equal(t, s.ask("a", "read", "/data/second"), "written") }), true)

	// Its output and its end are the actor's too.
	left := tracesIn(t, s.DataDir)
	s.route("a", "/exit")
	s.awaitState("a", "CRASHED")
	contains(t, s.status("a").at("message"), "exited with code 1", "asked to exit")
	left.awaitGone(t, s.Pid())

	// A spare would go on showing a directory that has been replaced.
	s.awaitMetric("roost_spare_sandboxes 1")
	must(t, os.Rename(settings, settings+".old"))
	must(t, os.Rename(filepath.Dir(writeFile(t, "word", "two")), settings))
	s.reach("suspend", "a")
	equal(t, s.wakesInSpare(func() { equal(t, s.ask("b", "read", "/settings/word"), "two") }), false)
}

func TestABrokenSpareFailsNoWake(t *testing.T) {
	s := serveSandboxes(t, "--spare-sandboxes", "1")
	s.sandboxed("", spec(boxed(""), "/guest"), "a")
	equal(t, s.ask("a", "add", "")+s.ask("a", "write", "/data/file"), "1written")
	s.reach("suspend", "a")
	equal(t, s.ask("a", "add", ""), "2")
	s.reach("suspend", "a")
	equal(t, s.wakesInSpare(func() {
		for _, dir := range s.files("worker/spares/*/[0-9]*") {
			must(t, os.MkdirAll(filepath.Join(dir, "file", "in the way"), 0o700))
		}
		equal(t, s.ask("a", "add", "")+s.ask("a", "read", "/data/file"), "3written")
	}), false)
	contains(t, s.Log(), "again without a warm sandbox")
}

func TestASandboxThatWorksBelowItsDataDirectoryWakesWithoutASpare(t *testing.T) {
	s := serveSandboxes(t, "--spare-sandboxes", "1")
	s.sandboxed("", spec(boxed("")+`"workingDirectory":"/data/work",`, "/guest"), "a")
	for _, count := range []string{"1", "2", "3"} {
		equal(t, s.ask("a", "add", ""), count)
		s.reach("suspend", "a")
	}
	s.sandboxed("", guestBox(), "b")
	equal(t, s.ask("b", "add", ""), "1")
	s.reach("suspend", "b")
	equal(t, s.wakesInSpare(func() { equal(t, s.ask("a", "add", ""), "4") }), false)
	equal(t, strings.Contains(s.Log(), "again without a warm sandbox"), false)
}

func TestNoSpareSandboxOutlivesItsWorker(t *testing.T) {
	s := serveSandboxes(t, "--spare-sandboxes", "1")
	s.sandboxed("", spec(boxed("")+`"env":[{"name":"WORD","value":"confidential"}],`, "/guest"), "a")
	spare := func() traces {
		s.ask("a", "add", "")
		s.reach("suspend", "a")
		s.awaitMetric("roost_spare_sandboxes 1")
		config, err := os.ReadFile(filepath.Join(s.files("worker/spares/*")[0], "config.json"))
		must(t, err)
		equal(t, doc(config).at("process.env"), `["HOME=/root"]`)
		return tracesOf(t, s.files("worker/spares/*/sandbox.json"))
	}
	left := spare()
	s.Kill()
	for _, pid := range left.pids {
		await(t, "the spare to end by itself", func() bool { return !alive(pid) })
	}
	s.start()
	left.awaitGone(t, s.Pid())
	equal(t, len(s.files("worker/spares/*")), 0)

	left = spare()
	must(t, s.Stop())
	equal(t, slices.ContainsFunc(left.pids, alive) || slices.ContainsFunc(left.dirs, exists), false)
	equal(t, len(s.files("worker/spares/*")), 0)
}
