package e2e_test

import "testing"

func TestABackupSavesTheMemoryOfSandboxes(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed("", guestBox(), "awake", "paused")
	s.countTo("awake", 50)
	s.countTo("paused", 50)
	s.reach("pause", "paused")
	file := s.backup()
	equal(t, s.status("awake").at("state")+" "+s.status("paused").at("state"), "RUNNING PAUSED")

	r := newServer(t, s.Flags...)
	r.restore(file)
	r.start()
	r.checkRestored("awake", "51")
	r.checkRestored("paused", "51")
}
