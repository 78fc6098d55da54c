package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var archivedCommits = regexp.MustCompile(`(?m)^roost_log_archived_commits (\d+)$`)

// awaitArchived returns once the stream has none of the commits so far, but for the last.
func (s *server) awaitArchived() {
	s.t.Helper()
	commits := s.api(http.MethodPost, "/v1/admin/verify", "").body.number("commits")
	equal(s.t, commits > 1, true)
	await(s.t, "the log to be archived", func() bool { return s.archived() >= commits-1 })
}

func (s *server) archived() int {
	found := archivedCommits.FindStringSubmatch(string(s.get("/metrics")))
	if found == nil {
		return 0
	}
	count, _ := strconv.Atoi(found[1]) // it is digits
	return count
}

func TestTheArchiveReachesTheFirstEvent(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	s.actor("gone", "", "false")
	equal(t, s.route("a", "/count"), ok("1"))
	s.actorVerb("suspend", "a")
	equal(t, s.api(http.MethodPost, "/v1/commands/default/actor/delete", `{"name":"gone"}`, "Roost-Command-Id", "d").status, http.StatusOK)
	s.do("default.actor.create", createBody("last", "a"))
	want := s.answers()
	equal(t, len(s.files("snapshots/_log/*")), 0)

	s.stop()
	s.Flags = []string{"--archive-after", "1ms", "--archive-interval", "10ms"}
	s.start()
	s.awaitArchived()
	equal(t, s.answers(), want)
	s.Kill()
	must(t, os.RemoveAll(filepath.Join(s.DataDir, "views")))
	s.start()
	equal(t, s.answers(), want)
	contains(t, s.cli("admin", "verify").out, "ok: ")

	// The stream no longer has what would mend it.
	segment := s.files("snapshots/_log/*.segment")[0]
	flipBit(t, segment, 100)
	contains(t, s.cli("admin", "verify").err, "DATA_LOSS: the log is damaged", filepath.Base(segment))
	equal(t, s.api(http.MethodGet, "/v1/tenants/default/actors/a/history", "").body.at("error.code"), "DATA_LOSS")
	contains(t, s.cli("admin", "backup", filepath.Join(t.TempDir(), "backup")).err, "the log is damaged")
	s.stop()
	must(t, os.Remove(segment))
	s.start()
	s.awaitMetric("roost_log_damaged 1")
}

func TestTheStreamKeepsToItsSize(t *testing.T) {
	s := serve(t, "--log-stream-size", "2Mi", "--archive-interval", "20ms")
	const count = 18
	for i := range count {
		s.template(fmt.Sprint("t", i), "", spec("", "true", strings.Repeat(fmt.Sprint(i%10), 100_000), strings.Repeat("x", 100_000)))
	}
	await(t, "the oldest to move", func() bool { return s.archived() > count/2 })
	// Half the size stays, which is five templates.
	equal(t, s.archived() <= s.api(http.MethodPost, "/v1/admin/verify", "").body.number("commits")-4, true)
	for _, i := range []int{0, 1, 5, count - 1} {
		contains(t, string(s.get(fmt.Sprint("/v1/tenants/default/templates/t", i, "/history"))), fmt.Sprint(`"name":"t`, i, `"`))
	}
	restored := newServer(t)
	restored.restore(s.backup())
	contains(t, restored.cli("admin", "rebuild").out, "rebuilt the views")
}

// A crash between the write and the trim leaves a segment that has not been read back.
func TestTheStreamIsNotTrimmedForASpoiltSegment(t *testing.T) {
	s := serve(t)
	s.actor("a", "", "true")
	s.stop()
	must(t, os.Mkdir(filepath.Join(s.DataDir, "snapshots/_log"), 0o700))
	must(t, os.WriteFile(filepath.Join(s.DataDir, fmt.Sprintf("snapshots/_log/%020d-%020d.segment", 1, 3)), []byte("rubbish"), 0o600))
	s.Flags = []string{"--archive-interval", "10ms"}
	s.start()
	s.awaitMetric("roost_log_archived_commits 3")
	contains(t, s.Log(), "the log could not be archived")
	contains(t, s.cli("admin", "verify").out, "ok: ")
}
