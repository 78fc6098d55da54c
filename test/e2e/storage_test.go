package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s *server) answers() string {
	var all strings.Builder
	for _, path := range []string{
		"tenants", "operations", "workers", "templates", "actors", "snapshots", "actors?pageSize=1", "actors?state=CRASHED",
		"tenants/default/actors/a/history", "tenants/default/actors/gone/history", "changes?after=0",
	} {
		fmt.Fprintln(&all, s.get("/v1/"+path))
	}
	fmt.Fprintln(&all, s.api(http.MethodPost, "/v1/commands/default/actor/delete", `{"name":"gone"}`, "Roost-Command-Id", "d").body)
	return all.String()
}

func TestViewsAreDisposable(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	s.actor("gone", "", "false")
	s.actor("broken", "", "false")
	equal(t, s.route("a", "/count"), ok("1"))
	s.actorVerb("suspend", "a")
	s.actorVerb("resume", "broken")
	equal(t, s.api(http.MethodPost, "/v1/commands/default/actor/delete", `{"name":"gone"}`, "Roost-Command-Id", "d").status, http.StatusOK)
	want, views := s.answers(), filepath.Join(s.DataDir, "views")
	contains(t, s.cli("admin", "verify").out, "ok: ")

	s.stop()
	must(t, os.RemoveAll(views))
	s.start()
	equal(t, s.answers(), want)

	s.stop()
	must(t, os.WriteFile(s.files("views/MANIFEST-*")[0], []byte("rubbish"), 0o600))
	for _, table := range s.files("views/*.sst") {
		must(t, os.Remove(table))
	}
	contains(t, fmt.Sprint(s.Start(t.Context())), "roost admin rebuild")
	contains(t, s.cli("admin", "rebuild").out, "rebuilt the views")
	contains(t, s.cli("admin", "verify").out, "ok: ")
	s.start()
	equal(t, s.answers(), want)
	equal(t, s.route("a", "/count"), ok("2"))
}

// JetStream hides damage: it passes over the record, or cuts the stream there,
// depending on where the bit is and how the server last stopped.
func TestAFlippedBitInTheLogIsReported(t *testing.T) {
	for _, victim := range []string{"in-the-middle", "at-the-end"} {
		for _, ending := range []string{"stop", "kill"} {
			t.Run(victim+" after a "+ending, func(t *testing.T) {
				s := serve(t)
				s.template("t", "", spec("", "true"))
				for _, name := range []string{"first", "in-the-middle", "third", "at-the-end"} {
					s.do("default.actor.create", createBody(name, "t"))
				}
				map[string]func(){"stop": s.stop, "kill": s.Kill}[ending]()
				s.damageLog(victim)

				refused := func(outcome outcome) {
					t.Helper()
					equal(t, outcome.code, 1)
					contains(t, outcome.err, "the log is damaged")
				}
				refused(s.cli("admin", "verify"))
				refused(s.cli("admin", "rebuild"))
				must(t, os.RemoveAll(filepath.Join(s.DataDir, "views")))
				contains(t, fmt.Sprint(s.Start(t.Context())), "exit status 1", "the log is damaged")
			})
		}
	}
}

func (s *server) damageLog(text string) {
	block := s.files("nats/jetstream/LOG/streams/ROOST_LOG/msgs/*.blk")[0]
	content, err := os.ReadFile(block)
	must(s.t, err)
	flipBit(s.t, block, bytes.Index(content, []byte(text)))
}

func TestDamageBehindTheViewsIsReportedWhileServing(t *testing.T) {
	s := serve(t)
	s.actor("the-victim", "", "true")
	s.actor("later", "", "true")
	s.stop()
	s.damageLog("the-victim")
	s.start()
	s.awaitMetric("roost_log_damaged 1")
	equal(t, s.api(http.MethodGet, "/v1/tenants/default/templates/the-victim/history", "").body.at("error.code"), "DATA_LOSS")
	contains(t, s.cli("admin", "verify").err, "DATA_LOSS: the log is damaged")
}

func TestALostLogIsNotTakenForANewOne(t *testing.T) {
	s := serve(t)
	s.Kill()
	must(t, os.RemoveAll(filepath.Join(s.DataDir, "nats")))
	contains(t, fmt.Sprint(s.Start(t.Context())), "the log is damaged: its stream is gone")
}

func TestANewerDataDirectoryIsRefused(t *testing.T) {
	s := serve(t)
	s.stop()
	must(t, os.WriteFile(s.files("FORMAT")[0], []byte("2\n"), 0o600))
	contains(t, fmt.Sprint(s.Start(t.Context())), `has format "2", and this build reads format 1`)
	contains(t, s.cli("admin", "verify", "--data-dir", t.TempDir()).err, "is not a Roost data directory")
}
