package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAnActorWaitsForTheWorkerWithItsWork(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", "4s")
	away := s.worker("away")
	s.succeeds("template create waits --public -- " + program("roost-counter"))
	s.succeeds("template create restores --public --on-worker-loss restore -- " + program("roost-counter"))
	for name, template := range map[string]string{"a": "waits", "held": "waits", "forced": "waits", "saved": "waits", "restored": "restores"} {
		s.succeeds("actor create " + name + " --template " + template)
		s.countTo(name, 3)
	}
	s.succeeds("actor hold held --for 1h")
	s.succeeds("actor suspend saved")
	s.worker("other")
	must(t, away.Signal(syscall.SIGSTOP))
	for _, name := range []string{"a", "forced", "restored"} {
		s.awaitState(name, "CRASHED")
	}

	refusal := s.route("a", "/")
	equal(t, refusal.status, http.StatusServiceUnavailable)
	equal(t, refusal.body.at("error.reason"), "WORKER_DOWN")
	contains(t, refusal.body.at("error.message"), "waits for a worker that is down", "resume --force", "worker delete")
	s.refuses("actor resume a", `worker "away"`, "force")
	await(t, "the hold's wake to be put off", func() bool { return s.status("held").at("wakeRetryTime") != "" })
	equal(t, s.route("saved", "/"), ok("4"))
	equal(t, s.route("restored", "/"), ok("1"))
	s.succeeds("actor resume forced --force")
	equal(t, s.route("forced", "/"), ok("1"))
	s.refuses("actor salvage forced", `worker "away" sets it aside when it is back`)

	must(t, away.Signal(syscall.SIGCONT))
	equal(t, s.awaitState("a", "SUSPENDED").pick("message", "dataLoss"), " ")
	s.awaitState("held", "RUNNING")
	equal(t, s.route("a", "/").body+s.route("held", "/").body, "44")

	await(t, "the salvage", func() bool { return s.status("forced").at("salvage") != "" })
	equal(t, strings.Contains(string(s.status("forced")), "is down"), false)
	advice := s.succeeds("actor salvage forced")
	equal(t, s.route("forced", "/"), ok("2"))
	s.refuses("actor salvage forced", "is saved already")
	_, command, _ := strings.Cut(advice, ": roost ")
	s.succeeds(command + " --yes")
	equal(t, s.route("forced", "/"), ok("4"))

	await(t, "the salvage", func() bool { return s.status("restored").at("salvage") != "" })
	must(t, os.RemoveAll(s.status("restored").at("salvage.0.path")))
	s.refuses("actor salvage restored", "is no longer on the worker")
}

func TestAnEmptyDiskRollsNoActorBackUnasked(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", "4s")
	w := s.worker("w")
	s.template("counter", "", spec("", program("roost-counter")))
	for _, name := range []string{"forced", "freed"} {
		s.succeeds("actor create " + name + " --template counter")
		s.countTo(name, 2)
		s.reach("suspend", name)
		equal(t, s.route(name, "/"), ok("3"))
		s.reach("pause", name)
	}
	good := s.status("forced").at("latestSnapshot")
	w.Kill()
	w.awaitState("LOST")
	empty := s.worker("w")
	for _, name := range []string{"forced", "freed"} {
		await(t, "the worker to find no data", func() bool { return strings.Contains(s.status(name).at("message"), "is gone from the worker") })
		equal(t, s.route(name, "/").status, http.StatusServiceUnavailable)
	}
	s.succeeds("actor resume forced --force")
	equal(t, s.route("forced", "/"), ok("3"))
	equal(t, s.status("forced").pick("pinnedSnapshots.0.name", "pinnedSnapshots.0.reason"), good+" DATA_LOSS")

	// The deletion of a worker gives its data up, also if its name is used again.
	must(t, empty.Stop())
	s.succeeds("worker delete w --yes")
	w.Kill()
	empty.start()
	s.succeeds("actor resume freed")
	equal(t, s.route("freed", "/"), ok("3"))

	// The first disk ends the programs that it has left.
	must(t, empty.Stop())
	w.start()
}
