package e2e_test

import (
	"net/http"
	"os"
	"testing"
)

func (s *server) sleepOften(actor string) {
	s.t.Helper()
	for range 4 {
		s.reach("resume", actor)
		s.reach("suspend", actor)
	}
}

func TestASnapshotThatWasAskedForStaysUntilItIsDeleted(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("roost-counter"))
	s.countTo("a", 2)
	awake := s.reach("snapshot", "a").at("latestSnapshot")
	s.refuses("snapshot delete --yes "+awake, "is the latest")
	equal(t, s.route("a", "/"), ok("3"))
	s.reach("suspend", "a")
	asleep := s.reach("snapshot", "a").at("latestSnapshot")
	equal(t, s.route("a", "/"), ok("4"))
	s.succeeds("actor snapshot a --automatic")
	automatic := s.status("a").at("latestSnapshot")
	s.sleepOften("a")
	s.awaitGone("/v1/tenants/default/snapshots/" + automatic)
	s.awaitStored(5)

	s.succeeds("actor revert a --yes --snapshot " + awake)
	equal(t, s.route("a", "/"), ok("3"))
	s.succeeds("actor fork a b --snapshot " + asleep)
	s.refuses("snapshot delete --yes "+asleep, "is in use")
	equal(t, s.route("b", "/"), ok("4"))
	s.succeeds("actor delete b --force --yes")
	s.succeeds("snapshot delete --yes " + asleep)
	equal(t, s.api(http.MethodGet, "/v1/tenants/default/snapshots/"+asleep, "").status, http.StatusNotFound)
	s.refuses("actor revert a --yes --snapshot "+asleep, "NOT_FOUND")
	s.succeeds("actor delete a --force --yes")
	s.awaitStored(0)
}

func TestAProgramThatIsKilledWhileItSavesFailsTheSuspend(t *testing.T) {
	s := serve(t)
	slow, beSlow := flagFile(t)
	// Once the flag is there it empties its file on SIGTERM, and then takes too long to fill it.
	script := `trap 'if [ -e "` + slow + `" ]; then : >state; exec sleep 600; fi; echo whole >state; exit' TERM; "` + program("roost-counter") + `" & wait`
	s.actorOf("a", "", shell(`"stopGracePeriod":"3s",`, script))
	s.reach("resume", "a")
	good := s.reach("suspend", "a").at("latestSnapshot")
	s.reach("resume", "a")
	beSlow()
	s.refuses("actor suspend a", "DATA_LOSS", "outlasted its grace period", good)
	must(t, os.Remove(slow))
	equal(t, s.succeeds("actor exec a -- cat state"), "")
	s.sleepOften("a")
	contains(t, s.status("a").at("dataLoss"), "outlasted its grace period")
	s.succeeds("actor revert a --yes --snapshot " + good)
	equal(t, s.succeeds("actor exec a -- cat state"), "whole\n")
}
