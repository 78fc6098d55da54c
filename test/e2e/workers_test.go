package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// shortLease is for tests that wait for a lease to end. It is long enough to hold on a busy machine.
const shortLease = "4s"

// serveWorkers is serve for a server that runs nothing itself.
func serveWorkers(t *testing.T, flags ...string) *server {
	t.Helper()
	return serve(t, append(flags, "--slots", "0")...)
}

type worker struct {
	*harness.Worker
	s *server
}

// newWorker returns one that is not started. It is stopped, and its log checked, before the server is.
func (s *server) newWorker(name string, flags ...string) *worker {
	w := &worker{s: s, Worker: &harness.Worker{Server: s.Server, Name: name, DataDir: filepath.Join(s.t.TempDir(), "worker dir"), Flags: append(flags, "--label", "name="+name)}}
	s.t.Cleanup(func() {
		if err := w.Stop(); err != nil || s.t.Failed() || strings.Contains(w.Log(), "DATA RACE") || strings.Contains(w.Log(), "panic") {
			s.t.Errorf("at the end: %v\nthe log of worker %s:\n%s", err, name, w.Log())
		}
	})
	return w
}

func (s *server) worker(name string, flags ...string) *worker {
	s.t.Helper()
	w := s.newWorker(name, flags...)
	w.start()
	return w
}

func (w *worker) start() {
	w.s.t.Helper()
	must(w.s.t, w.Start(w.s.t.Context()))
}

func (w *worker) awaitState(state string) {
	w.s.t.Helper()
	await(w.s.t, w.Name+" to be "+state, func() bool { return w.s.get("/v1/workers/"+w.Name).at("status.state") == state })
}

func (w *worker) files(pattern string) []string {
	w.s.t.Helper()
	files, err := filepath.Glob(filepath.Join(w.DataDir, "worker", pattern))
	must(w.s.t, err)
	return files
}

// restores reads "FROM-CACHE FROM-SERVER".
func (w *worker) restores() string {
	metrics := string(w.s.fetch(http.MethodGet, "http://"+w.Addr+"/metrics", "", "Authorization", "Bearer "+w.s.Token).body)
	return fmt.Sprint(metricIn(metrics, `roost_snapshot_restores_total{from="cache"}`), metricIn(metrics, `roost_snapshot_restores_total{from="server"}`))
}

func metricIn(metrics, name string) float64 {
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

// pin has an actor's next resume go to a worker, or to any for "".
func (s *server) pin(actor, worker string) {
	s.t.Helper()
	labels := ""
	if worker != "" {
		labels = `"name":"` + worker + `"`
	}
	s.do("default.actor.update", `{"name":"`+actor+`","updateMask":"spec.workerSelector","spec":{"workerSelector":{"matchLabels":{`+labels+`}}}}`)
}

// reach sends a verb, whose goal must be reached, and returns the actor's status.
func (s *server) reach(verb, actor string) doc {
	s.t.Helper()
	return doc(s.do("default.actor."+verb, `{"name":"`+actor+`","wait":"80s"}`).at("actor.status"))
}

func frozen(pid doc) bool {
	stat, _ := os.ReadFile("/proc/" + string(pid) + "/stat")
	return strings.Contains(string(stat), ") T ")
}
