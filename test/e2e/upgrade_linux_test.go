package e2e_test

import "testing"

func TestUpgradeOfASandbox(t *testing.T) {
	path := runsc(t)
	s := serveWorkers(t)
	s.worker("w1", "--runsc", path)
	s.worker("w2", "--runsc", path)
	checkOwnSettings(s, "suspend", "--sandbox")
	s.reach("pause", "a")
	s.succeed("actor", "update", "a", "-e", "PLAN=thawed")
	equal(t, s.look("count", "files.PLAN"), "2 thawed")
	saved := s.reach("suspend", "a").at("latestSnapshot")
	s.refusedWith("cannot be PUBLISHED", "tag", "create", "t", "--snapshot", saved, "--scope", "published")

	// Memory that has a file of the code open goes on where that was unpacked anew.
	s.pin("a", map[string]string{"w1": "w2", "w2": "w1"}[s.status("a").at("lastWorker")])
	equal(t, s.look("count", "version"), "3 1")

	// New code gets the data and none of the memory, which a revert brings back.
	s.succeed("template", "create", "m2", "--public", "--sandbox", "--no-golden", "--from", mirrorFolder(t, "2"), "--", python, "mirror.py")
	contains(t, s.succeed("actor", "upgrade", "--all", "--template", "m2"), "1 of 1 upgraded")
	equal(t, s.look("count", "version", "visits"), "1 2 xxxxxxxx")
	s.reach("revert", "a")
	equal(t, s.look("count", "version", "visits"), "4 1 xxxxxxxx")
	equal(t, s.status("a").at("dataLoss"), "")
}
