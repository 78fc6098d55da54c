package e2e_test

import (
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var customers = flag.Int("customers", 50, "how many actors the test of a roll-out upgrades")

// python is the one that a sandbox sees too.
const python = "/usr/bin/python3"

// codeDir is a TempDir for code that is to be shipped. Workers unpack that read-only, which only root could clean up.
func codeDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() {
		_ = filepath.WalkDir(filepath.Dir(dir), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && strings.Contains(path, "/worker/code/") {
				_ = os.Chmod(path, 0o700) // the removal reports what is left
			}
			return nil
		})
	})
	return dir
}

// notesFolder is a version of the tutorial's service. Version 3 wrecks its data, and then fails.
func notesFolder(t *testing.T, version int) string {
	t.Helper()
	dir := filepath.Join(codeDir(t), "notes")
	must(t, os.CopyFS(dir, os.DirFS("../../docs/examples/notes")))
	store, err := os.ReadFile("../../docs/examples/store_v2.py")
	must(t, err)
	if version == 3 {
		store = append(store, "db.execute('drop table notes')\nraise SystemExit('v3 is broken')\n"...)
	}
	if version > 1 {
		must(t, os.WriteFile(filepath.Join(dir, "store.py"), store, 0o600))
	}
	return dir
}

// succeed runs the CLI, and returns all that it printed.
func (s *server) succeed(args ...string) string {
	s.t.Helper()
	result := s.cli(args...)
	if result.code != 0 {
		s.t.Fatalf("roost %s: %+v", strings.Join(args, " "), result)
	}
	return result.out + result.err
}

func (s *server) shipNotes(version int) {
	s.t.Helper()
	s.succeed("template", "create", fmt.Sprint("v", version), "--public", "--from", notesFolder(s.t, version), "--", python, "app.py")
}

// note adds one unless the text is empty, and reads "VERSION NOTES".
func (s *server) note(actor, text string) string {
	method := http.MethodPost
	if text == "" {
		method = http.MethodGet
	}
	reply := s.fetch(method, s.RouterURL, text, "Roost-Actor", "default/"+actor)
	if reply.status != http.StatusOK {
		return fmt.Sprintf("%+v", reply)
	}
	return reply.body.pick("version", "notes")
}

func (s *server) beginRollout(fields string) string {
	s.t.Helper()
	return s.do("default.actor.upgrade", "{"+fields+"}").at("operation.metadata.name")
}

// awaitRollout waits for as long as there is progress. It returns the status.
func (s *server) awaitRollout(name string) (status doc) {
	s.t.Helper()
	for status.at("state") == "" || status.at("state") == "RUNNING" {
		before := status
		await(s.t, name+" to get beyond "+string(before), func() bool {
			status = doc(s.get("/v1/operations/" + name).at("status"))
			return status != before
		})
	}
	return status
}

var rolloutCounts = []string{"state", "rollout.total", "rollout.upgraded", "rollout.failed", "rollout.deferred"}

// One service for each customer, on three workers.
func TestRolloutWhileAWorkerIsDown(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease, "--router-slot-wait", "80s")
	// Nothing is paused, so each worker has at most its slots' worth of unsaved actors.
	flags := []string{"--slots", "4", "--max-paused", "0"}
	s.worker("w1", flags...)
	s.worker("w2", flags...)
	down := s.worker("w3", flags...)
	for version := 1; version <= 3; version++ {
		s.shipNotes(version)
	}
	everyone := func(text string, want func(name string) string) {
		t.Helper()
		var calls errgroup.Group
		calls.SetLimit(8)
		for i := range *customers {
			calls.Go(func() error {
				name := fmt.Sprint("c", i)
				if got := s.note(name, strings.ReplaceAll(text, "NAME", name)); got != want(name) {
					return fmt.Errorf("%s has %s, want %s", name, got, want(name))
				}
				return nil
			})
		}
		must(t, calls.Wait())
	}
	for i := range *customers {
		s.do("default.actor.create", fmt.Sprintf(`{"metadata":{"name":"c%d","labels":{"app":"notes"}},"spec":{"template":"v1"}}`, i))
	}
	s.do("default.actor.create", createBody("other", "v1"))
	everyone("NAME", func(name string) string { return `1 ["` + name + `"]` })

	// The worker dies with notes that are in no snapshot, and the roll-out begins before the server knows.
	s.reach("suspend", "c0")
	s.pin("c0", "w3")
	equal(t, s.note("c0", ""), `1 ["c0"]`)
	s.pin("c0", "")
	await(t, "all to be at rest", func() bool {
		return !slices.ContainsFunc([]string{"PAUSING", "PAUSED", "SUSPENDING"}, func(state string) bool {
			return len(s.get("/v1/tenants/default/actors?state="+state).each("metadata.name")) > 0
		})
	})
	stranded := 0
	for _, worker := range s.get("/v1/tenants/default/actors?state=RUNNING").each("status.worker") {
		if worker == "w3" {
			stranded++
		}
	}
	must(t, down.Signal(syscall.SIGSTOP))
	began, operation := time.Now(), s.beginRollout(`"labelSelector":"app=notes","template":"v2"`)
	await(t, "the first batch", func() bool { return s.get("/v1/operations/"+operation).at("status.rollout") != "" })
	down.Kill()
	status := s.awaitRollout(operation)
	t.Logf("%s in %s", status.at("rollout"), time.Since(began))
	equal(t, status.pick(rolloutCounts...), fmt.Sprint("SUCCEEDED ", *customers, *customers-stranded, 0, stranded))
	equal(t, s.status("c0").pick("unsavedOn", "upgrade.pendingFrom"), "w3 v1")
	equal(t, s.get("/v1/tenants/default/actors/other").at("spec.template"), "v1")

	down.start()
	everyone("again", func(name string) string { return `2 ["` + name + `", "again"]` })

	// The first batch fails, is reverted, and no other actor is touched.
	result := s.cli("actor", "upgrade", "-l", "app=notes", "--template", "v3", "--batch-size", "3")
	equal(t, result.code, 1)
	contains(t, result.err, fmt.Sprintf("stopped with 0 of %d upgraded, 3 failed", *customers), "v3 is broken")
	everyone("", func(name string) string { return `2 ["` + name + `", "again"]` })
	var templates []string
	for page := (doc(`{"nextPageToken":"-"}`)); page.at("nextPageToken") != ""; {
		page = s.get("/v1/tenants/default/actors?labelSelector=app&pageToken=" + strings.TrimPrefix(page.at("nextPageToken"), "-"))
		templates = append(templates, page.each("spec.template")...)
		equal(t, strings.Join(page.each("status.dataLoss"), ""), "")
	}
	equal(t, fmt.Sprint(len(templates), slices.Compact(templates)), fmt.Sprint(*customers, []string{"v2"}))
	s.succeed("template", "delete", "v3", "--yes")
}

func TestRolloutIsSteeredAndOutlastsARestart(t *testing.T) {
	s := serve(t)
	gate, raise := flagFile(t)
	s.shipNotes(1)
	s.succeed("template", "create", "v2", "--public", "--from", notesFolder(t, 2), "--start-timeout", "80s", "--",
		"sh", "-c", `until [ -e "$0" ]; do sleep 0.05; done; exec `+python+` "$ROOST_CODE_DIR/app.py"`, gate)
	for _, name := range []string{"a", "b", "c"} {
		s.do("default.actor.create", createBody(name, "v1"))
		equal(t, s.note(name, name), `1 ["`+name+`"]`)
	}
	s.reach("pause", "b")
	s.reach("suspend", "c")
	refusal := s.request("roost.cmd.default.actor.upgrade", `{"template":"a/b/c","batchSize":101}`)
	contains(t, refusal.at("error.message"), "labelSelector", "template", "batchSize")

	// A cancel lets the batch end. Only the tenant's own token may send one.
	s.do("_.tenant.update", `{"name":"default","updateMask":"spec.trusted","spec":{"trusted":true}}`)
	s.tenant("other", "")
	own, foreign := s.as(s.token("own", `"tenant":"default","scope":"WRITE"`)), s.as(s.token("foreign", `"tenant":"other","scope":"WRITE"`))
	name := own.beginRollout(`"all":true,"template":"v2","batchSize":1`)
	s.awaitState("a", "RESUMING")
	body := `{"name":"` + name + `"}`
	equal(t, foreign.request("roost.cmd._.operation.cancel", body).at("error.code"), "PERMISSION_DENIED")
	own.do("_.operation.cancel", body)
	raise()
	equal(t, s.awaitRollout(name).pick(rolloutCounts...), "CANCELLED 3 1 0 0")
	equal(t, s.status("a").at("state")+" "+s.status("b").at("state"), "RUNNING PAUSED")

	must(t, os.Remove(gate))
	own.do("_.operation.retry", body)
	s.awaitState("b", "RESUMING")
	s.Kill()
	raise()
	s.start()
	equal(t, s.awaitRollout(name).pick(rolloutCounts...), "SUCCEEDED 2 2 0 0")
	contains(t, s.succeed("operation", "list"), "2 of 2 upgraded")
	s.awaitState("c", "SUSPENDED")
	for _, name := range []string{"a", "b", "c"} {
		equal(t, s.note(name, ""), `2 ["`+name+`"]`)
	}

	// Code that dies once it has served is reverted too, and what it wrote is kept in a snapshot.
	dies := notesFolder(t, 1)
	must(t, os.WriteFile(filepath.Join(dies, "store.py"), []byte("import os\nVERSION = 4\nos.remove('notes.db')\ndef notes(): os._exit(7)\n"), 0o600))
	s.succeed("template", "create", "v4", "--public", "--from", dies, "--", python, "app.py")
	name = s.beginRollout(`"all":true,"template":"v4","batchSize":1,"minReady":"1h"`)
	await(t, "a to run v4", func() bool { return s.status("a").pick("state", "upgrade.previousTemplate") == "RUNNING v2" })
	s.note("a", "")
	status := s.awaitRollout(name)
	equal(t, status.pick(rolloutCounts...), "FAILED 3 0 1 0")
	contains(t, status.at("message"), "code 7")
	equal(t, s.awaitState("a", "RUNNING").at("upgrade"), "")
	equal(t, s.note("a", ""), `2 ["a"]`)
	contains(t, strings.Join(s.get("/v1/tenants/default/snapshots?labelSelector=actor=a").each("spec.template"), " "), "v4")

	// An actor that is at work is not stopped for it.
	s.do("default.actor.hold", `{"name":"a","for":"10m","wait":"80s"}`)
	equal(t, s.awaitRollout(s.beginRollout(`"all":true,"template":"v1"`)).pick(rolloutCounts...), "SUCCEEDED 3 2 0 1")
	equal(t, s.note("a", "")+" "+s.status("a").at("upgrade.pendingFrom"), `2 ["a"] v2`)
}

func TestAnyServerTakesCodeAndRollouts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, calm...)
	c.start()
	_, followers := c.roles()
	followers[0].shipNotes(1)
	followers[1].shipNotes(2)
	s := followers[0]
	s.do("default.actor.create", createBody("a", "v1"))
	equal(t, s.note("a", "one"), `1 ["one"]`)
	contains(t, followers[1].succeed("actor", "upgrade", "--all", "--template", "v2"), "1 of 1 upgraded")
	equal(t, s.note("a", ""), `2 ["one"]`)
}
