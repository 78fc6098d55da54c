package e2e_test

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// firstRelease is the commit whose stored formats are version 1.
const firstRelease = "274f107"

// buildRelease compiles a commit of this repository. Saved memory fits only one build of gVisor, one
// kind of CPU and the libraries of one machine, so no stored copy could stand in for running that.
func buildRelease(t *testing.T, commit string) string {
	t.Helper()
	source := t.TempDir()
	unpack := exec.CommandContext(t.Context(), "sh", "-c", `git -C ../.. archive -o "$1/source.tar" "$0" && tar -C "$1" -xf "$1/source.tar"`, commit, source)
	said, err := unpack.CombinedOutput()
	if err != nil && !harness.SandboxesRequired() {
		t.Skipf("this checkout lacks commit %s: %s", commit, said)
	}
	must(t, err)
	build := exec.CommandContext(t.Context(), "go", "build", harness.QuickLink, "-buildvcs=false", "-o", "roost", "./cmd/roost")
	build.Dir, build.Env = source, harness.Environment("CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return filepath.Join(source, "roost")
}

func TestMemoryOfTheFirstReleaseWakes(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--runsc", runsc(t))
	s.Binary = buildRelease(t, firstRelease)
	s.start()
	u := s.user("acme")
	u.work("work", "", "counter", "logger", "delete", "wal", "running", "new", "restarted")
	shared := u.post("counter", "/born")
	u.addUpTo("counter", 5)
	u.post("logger", "/hold?path=log")
	u.addUpTo("logger", 2)
	for _, mode := range []string{"delete", "wal"} {
		u.post(mode, "/connect?mode="+mode)
		equal(t, u.post(mode, "/insert?n=3"), "3")
	}
	u.post("restarted", "/connect?mode=wal")
	s.stop()
	s.start()
	u.addUpTo("running", 4)
	s.Kill()

	s.Binary = program("roost")
	s.start()
	for round := range 2 {
		equal(t, u.post("counter", "/add"), strconv.Itoa(6+round))
		equal(t, u.post("running", "/add"), strconv.Itoa(5+round))
		u.post("logger", "/write?text=x")
		equal(t, u.post("logger", "/add")+u.status("logger").at("dataLoss"), strconv.Itoa(3+round))
		for _, name := range []string{"counter", "running", "logger"} {
			u.run("actor suspend " + name)
		}
	}
	equal(t, u.post("logger", "/read?path=log"), "xx")
	// Memory that was saved without limits gets the default ones only when its program starts afresh.
	equal(t, u.status("counter").at("limits")+u.status("running").at("limits"), "")
	u.run("actor restart counter")
	equal(t, u.status("counter").at("limits.memory"), "2Gi")
	equal(t, u.post("new", "/born") == shared, false)

	// That memory has the host's inode numbers, with which SQLite would lose rows. So its program starts afresh, once.
	for _, mode := range []string{"delete", "wal"} {
		old := u.status(mode).at("latestSnapshot")
		equal(t, u.post(mode, "/connect?mode="+mode), "3")
		contains(t, u.status(mode).at("dataLoss"), `"/data/a.db"`, old)
		u.run("actor suspend " + mode)
		equal(t, u.post(mode, "/second")+" "+u.post(mode, "/insert?n=100"), "3 103")
		u.run("actor restart " + mode)
		equal(t, u.post(mode, "/connect?mode="+mode), "103")
	}
	old := u.status("restarted").at("latestSnapshot")
	u.run("actor restart restarted")
	contains(t, u.status("restarted").at("dataLoss"), `"/data/a.db"`, old)
	s.succeeds("admin verify")
}
