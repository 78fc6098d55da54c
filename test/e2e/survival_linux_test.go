package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// crashSandboxes kills those of a stopped worker, as a reboot does.
func crashSandboxes(t *testing.T, dataDir string) {
	t.Helper()
	found := tracesIn(t, dataDir)
	for _, pid := range found.pids {
		number, _ := strconv.Atoi(string(pid))
		_ = syscall.Kill(number, syscall.SIGKILL) // it has ended with another
	}
	for _, pid := range found.pids {
		await(t, "process "+string(pid)+" to end", func() bool { return !alive(pid) })
	}
}

func TestAKillCostsNoSandboxItsMemory(t *testing.T) {
	for _, victim := range []string{"server", "worker"} {
		t.Run(victim, func(t *testing.T) {
			s := serveSandboxes(t)
			restart := func() { s.Kill(); s.start() }
			if victim == "worker" {
				s.succeeds("worker drain local")
				w := s.worker("w", "--runsc", runsc(t))
				restart = func() { w.Kill(); w.start() }
			}
			u := s.user("acme")
			u.work("work", "--memory 256Mi", "awake", "paused")
			u.addUpTo("awake", 50)
			u.run("actor snapshot awake")
			u.post("awake", "/connect?mode=wal")
			equal(t, u.post("awake", "/add")+" "+u.post("awake", "/insert"), "51 1")
			u.addUpTo("paused", 7)
			u.run("actor pause paused")
			for range 2 {
				restart()
			}
			equal(t, u.status("awake").at("state")+" "+u.status("paused").at("state"), "RUNNING PAUSED")
			equal(t, u.post("awake", "/add")+" "+u.post("awake", "/insert")+" "+u.post("paused", "/add"), "52 2 8")

			// An adopted sandbox has its commands, its self API, its logs and its snapshots.
			callSelf := `import os, urllib.request as r; print(r.urlopen(os.environ["ROOST_SELF_URL"]).read())`
			contains(t, u.run("actor exec awake -- python3 -c", callSelf), `"name":"awake"`)
			contains(t, u.run("actor logs awake"), "started with "+u.post("awake", "/born"))
			u.run("actor suspend awake")
			equal(t, u.post("awake", "/add")+" "+u.post("awake", "/insert")+u.status("awake").at("dataLoss"), "53 3")
		})
	}
}

// The worker is killed while gVisor has the sandbox paused for a checkpoint.
func TestAKillInsideACheckpointCostsNoMemory(t *testing.T) {
	trap, reached := filepath.Join(t.TempDir(), "trap"), filepath.Join(t.TempDir(), "reached")
	s := serve(t, "--runsc", otherRunsc(t, `case "$*" in *" checkpoint "*) if rm '`+trap+`' 2>/dev/null; then touch '`+reached+`'; while kill -0 $PPID; do sleep 0.05; done; exit 1; fi; esac`), "--spare-sandboxes", "0")
	s.sandboxed("", guestBox(), "a")
	for round, verb := range []string{"snapshot", "suspend"} {
		equal(t, s.ask("a", "add", ""), strconv.Itoa(round+1))
		must(t, os.WriteFile(trap, nil, 0o600))
		s.do("default.actor."+verb, `{"name":"a"}`)
		await(t, "the checkpoint", func() bool { return os.Remove(reached) == nil })
		s.Kill()
		s.start()
		await(t, "its snapshot", func() bool { return s.status("a").at(fmt.Sprint("snapshots.", round)) != "" })
	}
	equal(t, s.ask("a", "add", "")+s.status("a").at("dataLoss"), "3")
}

func TestAWorkerThatStopsWithoutItsServerKeepsMemory(t *testing.T) {
	s := serveWorkers(t)
	w := s.worker("w", "--runsc", runsc(t))
	s.sandboxed("", guestBox(), "a", "held")
	equal(t, s.ask("a", "add", "")+s.ask("held", "add", ""), "11")
	s.succeeds("actor hold held")
	left := tracesIn(t, w.DataDir)
	s.Kill()
	contains(t, fmt.Sprint(w.Stop()), "exit status 1")
	for _, pid := range left.pids {
		equal(t, alive(pid), false)
	}
	s.start()
	w.start()
	equal(t, s.ask("a", "add", "")+s.ask("held", "add", "")+s.status("a").at("dataLoss"), "22")
}

func TestAfterACrashMemoryComesBackOnlyOverUnchangedData(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("work", "", "same", "changed", "saved", "restarted")
	good := map[string]string{}
	for _, name := range []string{"same", "changed", "saved", "restarted"} {
		u.post(name, "/hold?path=log")
		u.addUpTo(name, 3)
		u.run("actor suspend " + name)
		good[name] = u.status(name).at("latestSnapshot")
		equal(t, u.post(name, "/add"), "4")
	}
	u.post("changed", "/write?text=newer")
	u.run("actor suspend restarted")
	u.run("actor restart restarted")
	s.Kill()
	crashSandboxes(t, s.DataDir)
	s.start()

	equal(t, u.post("same", "/add")+" "+u.source("same"), "4 RECOVERED")
	contains(t, u.status("same").at("dataLoss"), "went on from the memory in its latest snapshot")
	// A save of the crashed actor does not put a snapshot without memory in that one's place.
	u.run("actor suspend saved")
	equal(t, u.post("saved", "/add"), "4")
	// Memory that a restart has dropped stays dropped.
	equal(t, u.post("restarted", "/add"), "1")

	equal(t, u.post("changed", "/add")+" "+u.post("changed", "/read?path=log"), "1 newer")
	contains(t, u.status("changed").at("dataLoss"), "its memory was lost", good["changed"])
	u.sleepOften("changed")
	u.run("actor revert changed --yes --snapshot " + good["changed"])
	equal(t, u.post("changed", "/add"), "4")
}

func TestMemoryThatCrashesAgainIsGivenUp(t *testing.T) {
	u := serveSandboxes(t, "--crash-backoff", "1ms").user("acme")
	u.work("work", "", "a")
	u.addUpTo("a", 2)
	u.run("actor snapshot a")
	for _, want := range []string{"3", "1"} {
		u.route("a", "/crash")
		u.await("a", "state", "CRASHED")
		equal(t, u.post("a", "/add"), want)
	}
}

func TestAPausedSandboxIsSavedAndThenMovesByItself(t *testing.T) {
	gvisor := runsc(t)
	s := serveWorkers(t, "--worker-lease", "4s")
	lost := s.worker("lost", "--runsc", gvisor)
	u := s.user("acme")
	u.work("work", "", "a", "quick", "late")
	for _, name := range []string{"a", "quick", "late"} {
		u.addUpTo(name, 2)
		// By default a snapshot is due within five minutes.
		status := u.status(name)
		equal(t, timeIn(t, status, "saving.nextTime").Sub(timeIn(t, status, "startTime")), 5*time.Minute)
		u.run("actor pause " + name)
	}
	// A suspend has nothing to add to the snapshot of a paused sandbox.
	saved := u.await("quick", "fullySaved", "true").at("snapshots")
	u.run("actor suspend quick")
	equal(t, u.status("quick").at("snapshots"), saved)

	u.await("a", "fullySaved", "true")
	u.await("late", "fullySaved", "true")
	s.worker("other", "--runsc", gvisor)
	lost.Kill()
	// This suspend goes to a worker that is dead, and not yet known to be.
	u.run("actor suspend late")
	lost.awaitState("LOST")
	equal(t, u.post("a", "/add")+u.post("quick", "/add")+u.post("late", "/add")+u.status("a").at("dataLoss"), "333")
	lost.start()
	await(t, "the old copy to go", func() bool { return len(lost.files("actors/*")) == 0 })
	equal(t, u.status("a").at("salvage"), "")
}

func TestASandboxOutlastsTheLossOfItsWorker(t *testing.T) {
	gvisor := runsc(t)
	s := serveWorkers(t, "--worker-lease", "4s")
	lost := s.worker("lost", "--runsc", gvisor)
	u := s.user("acme")
	u.work("work", "", "waits", "forced")
	for round, goAway := range []func() (back func()){
		func() func() {
			must(t, lost.Signal(syscall.SIGSTOP))
			return func() { must(t, lost.Signal(syscall.SIGCONT)) }
		},
		func() func() {
			lost.Kill()
			return lost.start
		},
	} {
		for _, name := range []string{"waits", "forced"} {
			u.run("actor update " + name + " --worker-selector name=lost")
			equal(t, u.post(name, "/add"), strconv.Itoa(2*round+1))
			u.run("actor update " + name + " --any-worker")
		}
		if round == 0 {
			s.worker("other", "--runsc", gvisor)
		}
		back := goAway()
		u.await("forced", "crashCause", "WORKER_LOST")
		equal(t, u.route("waits", "/add").status, http.StatusServiceUnavailable)
		u.run("actor resume forced --force")
		back()
		u.await("waits", "state", "SUSPENDED")
		equal(t, u.post("waits", "/add")+u.status("waits").at("dataLoss"), strconv.Itoa(2*round+2))
		u.run("actor suspend waits")

		// The memory that the other one went on without comes back too.
		u.await("forced", fmt.Sprintf("salvage.%d.worker", round), "lost")
		u.run("actor salvage forced")
		u.run("actor revert forced --yes --snapshot " + u.status("forced").at(fmt.Sprintf("salvage.%d.snapshot", round)))
		equal(t, u.post("forced", "/add"), strconv.Itoa(2*round+2))
		u.run("actor suspend forced")
	}
}

func TestInstallingALibraryOnTheWorkerCostsNoMemory(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("work", "", "a")
	u.addUpTo("a", 2)
	s.stop()

	// The next server sees another linker cache, in a mount namespace of its own.
	cache, err := os.ReadFile("/etc/ld.so.cache")
	must(t, err)
	changed := writeFile(t, "ld.so.cache", string(cache)+"libnew.so")
	s.Launch = func(cmd *exec.Cmd) error {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `mount --bind "$0" /etc/ld.so.cache && exec "$@"`, changed}, cmd.Args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		return cmd.Start()
	}
	s.start()
	equal(t, u.post("a", "/add")+u.status("a").at("dataLoss"), "3")
	equal(t, u.run("actor exec a -- tail -c 9 /etc/ld.so.cache"), "libnew.so")
}
