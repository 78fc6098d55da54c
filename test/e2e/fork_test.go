package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

func TestAForkLeavesItsParentAsItWas(t *testing.T) {
	s := serve(t)
	// Its count in memory shows that it is the same process, and its file what a fork has.
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.succeeds("actor exec a -- touch first")
	s.reach("pause", "a")
	s.succeeds("actor fork a paused")
	equal(t, s.status("a").at("state"), "PAUSED")
	equal(t, s.route("a", "/count"), ok("2"))
	equal(t, s.succeeds("actor exec paused -- ls"), "first\n")

	s.succeeds("actor exec a -- touch second")
	answer := s.succeeds("actor fork a twice --command-id once -o json")
	equal(t, s.succeeds("actor fork a twice --command-id once -o json"), answer)
	equal(t, s.succeeds("actor exec twice -- ls"), "first\nsecond\n")
	equal(t, strings.Contains(s.events("a"), "Suspend"), false)

	// Many at once, whose callers do not wait.
	for i := range 8 {
		s.do("default.actor.fork", fmt.Sprintf(`{"from":"a","name":"b%d"}`, i))
	}
	for i := range 8 {
		equal(t, s.succeeds(fmt.Sprintf("actor exec b%d -- ls", i)), "first\nsecond\n")
	}
	equal(t, s.route("a", "/count").body+doc(s.status("a").at("pinnedSnapshots")), "3")
}

func TestAForkOutlastsItsCallerAndTheServer(t *testing.T) {
	s := serveWorkers(t)
	w := s.worker("w")
	s.actor("a", "", program("roost-counter"))
	s.countTo("a", 2)
	must(t, w.Signal(syscall.SIGSTOP))
	s.do("default.actor.fork", `{"from":"a","name":"b"}`)
	s.refuses("actor fork b c", "still being taken")
	s.Kill()
	s.start()
	must(t, w.Signal(syscall.SIGCONT))
	s.reach("resume", "b")
	equal(t, s.route("b", "/").body+s.route("a", "/").body, "33")
}

func TestAForkOfACrashedActorLeavesItHeldBack(t *testing.T) {
	s := serve(t)
	s.actor("a", `"onCrash":"STAY_CRASHED",`, program("guest"))
	s.succeeds("actor exec a -- touch work")
	s.route("a", "/exit")
	message := s.awaitState("a", "CRASHED").at("message")
	s.succeeds("actor fork a b")
	equal(t, s.succeeds("actor exec b -- ls"), "work\n")
	equal(t, s.status("a").pick("state", "message"), "CRASHED "+message)
	equal(t, s.route("a", "/count").status, http.StatusServiceUnavailable)
}
