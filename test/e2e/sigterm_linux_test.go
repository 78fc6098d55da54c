package e2e_test

import (
	"testing"
)

func TestRedisSavesBeforeItsMemoryIsDropped(t *testing.T) {
	server, client := systemProgram(t, "redis-server"), systemProgram(t, "redis-cli")
	u := serveSandboxes(t).user("acme")
	for _, version := range []string{"v1", "v2", "v3"} {
		u.run("template create "+version+" --sandbox -- sh -c", "exec "+server+" --port $PORT --dir /data")
	}
	u.run("actor create a --template v1")
	redis := func(command string) string { return u.run("actor exec a -- sh -c", client+" -p $PORT "+command) }

	redis("set awake 1")
	u.run("actor upgrade --all --template v2")
	equal(t, redis("get awake"), "1")

	redis("set asleep 2")
	u.run("actor suspend a")
	u.run("actor restart a")
	equal(t, redis("get asleep"), "2")

	redis("set updated 3")
	process := redis("info server | grep run_id")
	u.run("actor suspend a")
	u.run("actor update a --template v3")
	equal(t, redis("get updated")+u.status("a").at("dataLoss"), "3")
	equal(t, redis("info server | grep run_id") == process, false)

	// The very process from before is still there to go back to.
	u.run("actor revert a --upgrade --yes")
	equal(t, redis("info server | grep run_id")+redis("get updated"), process+"3")
}

func TestAnUpgradeDoesNotKillASandboxUnasked(t *testing.T) {
	s := serveSandboxes(t)
	stubborn := spec(boxed("")+`"stopGracePeriod":"200ms",`, "/guest", "-exit-after", "/never")
	s.sandboxed("", stubborn, "a")
	s.sandboxed("", guestBox(), "v2")
	equal(t, s.ask("a", "add", ""), "1")
	s.refuses("actor upgrade --all --template v2", "did not exit within 200ms of its SIGTERM")
	equal(t, s.ask("a", "add", "")+s.status("a").at("dataLoss"), "2")

	before := s.reach("suspend", "a").at("latestSnapshot")
	s.refuses("actor restart a", "DATA_LOSS", "is RUNNING, but the program outlasted its grace period", before)
	equal(t, s.status("a").at("pinnedSnapshots.0.name"), before)
}

func TestMemoryThatCannotBeWokenIsNotDroppedUnasked(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed("", guestBox(), "a")
	equal(t, s.ask("a", "add", ""), "1")
	s.stop()
	s.Flags = []string{"--runsc", otherRunsc(t, "")}
	s.start()
	s.template("v2", "", spec("", program("guest")))
	s.refuses("actor restart a", "its saved memory needs the runsc build", "force")
	s.refuses("actor upgrade --all --template v2", "its saved memory needs the runsc build")
	s.succeeds("actor restart a --force")
	contains(t, s.status("a").at("dataLoss"), "could not be woken for its SIGTERM", "is kept")
}
