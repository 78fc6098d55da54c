package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func (s *server) backup() string {
	s.t.Helper()
	file := filepath.Join(s.t.TempDir(), "a backup.tar")
	taken := s.cli("admin", "backup", file)
	contains(s.t, taken.out+taken.err, "backed up the log to position")
	return file
}

func (s *server) tryRestore(file string, flags ...string) outcome {
	return s.run(s.Env, "", program("roost"), append([]string{"admin", "restore", file, "--data-dir", s.DataDir, "-o", "json"}, flags...)...)
}

func (s *server) restore(file string, flags ...string) doc {
	s.t.Helper()
	restored := s.tryRestore(file, flags...)
	if restored.code != 0 {
		s.t.Fatalf("%+v", restored)
	}
	return doc(restored.out)
}

// objectsBetween returns each object as the changes between two positions left it, by path. A deleted one is empty.
func (s *server) objectsBetween(after, through int) map[string]doc {
	objects := map[string]doc{}
	for after < through {
		page := s.get(fmt.Sprint("/v1/changes?after=", after))
		kinds, tenants, names, states, deleted := page.each("kind"), page.each("tenant"), page.each("name"), page.each("object"), page.each("deleted")
		for i := 0; i < len(kinds) && after < through; i, after = i+1, after+1 {
			path := strings.Replace("/v1/tenants/"+tenants[i]+"/"+kinds[i]+"s/"+names[i], "tenants//", "", 1)
			if objects[path] = doc(states[i]); deleted[i] == "true" {
				objects[path] = ""
			}
		}
	}
	return objects
}

// churn has actors count and sleep, and others come and go, until stop. It returns the count in each snapshot.
func (s *server) churn(actors []string, sleeps *atomic.Int64) (stop func() map[string]doc) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		counts  = map[string]doc{}
	)
	command := func(verb, body string) doc {
		return s.api(http.MethodPost, "/v1/commands/default/actor/"+verb, body).body
	}
	for _, name := range actors {
		running.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				count := s.route(name, "/count").body
				snapshot := command("suspend", `{"name":"`+name+`","wait":"80s"}`).at("actor.status.latestSnapshot")
				mu.Lock()
				counts[snapshot] = count
				mu.Unlock()
				sleeps.Add(1)
				command("create", createBody(fmt.Sprint(name, "-", i), name))
				command("delete", fmt.Sprintf(`{"name":"%s-%d"}`, name, i/2))
			}
		})
	}
	return func() map[string]doc {
		cancel()
		running.Wait()
		return counts
	}
}

func TestABackupUnderLoadRestoresToIdenticalViews(t *testing.T) {
	s := serve(t, "--keep-snapshots", "1", "--sweep-interval", "20ms", "--archive-after", "50ms", "--archive-interval", "50ms")
	s.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"sesame"}}`)
	// It is copied first, and is more than a connection holds, so the others' snapshots expire before their turn.
	s.actorOf("big", "", spec(`"env":[{"name":"KEY","secret":"key"}],`, "sh", "-c", `[ -e big ] || head -c 24000000 /dev/urandom >big; exec "$0"`, program("guest")))
	equal(t, s.route("big", "/count"), ok("1"))
	s.reach("suspend", "big")
	counters := []string{"x", "y", "z"}
	for _, name := range counters {
		s.actor(name, "", program("guest"))
	}
	var sleeps atomic.Int64
	stop := s.churn(counters, &sleeps)
	defer stop()
	awaitSleeps := func() {
		from := sleeps.Load()
		await(t, "the actors to sleep", func() bool { return sleeps.Load() > from+24 })
	}
	awaitSleeps()

	reply, err := open(t.Context(), http.MethodPost, s.HTTPURL+"/v1/admin/backup", nil, "Authorization", "Bearer "+s.Token)
	must(t, err)
	awaitSleeps()
	contains(t, s.cli("admin", "backup", filepath.Join(t.TempDir(), "second")).err, "another backup is under way")
	content, err := io.ReadAll(reply.Body)
	must(t, err)
	must(t, reply.Body.Close())
	file := filepath.Join(t.TempDir(), "backup")
	must(t, os.WriteFile(file, content, 0o600))
	counts := stop()
	await(t, "what the backup held to be erased", func() bool { return len(s.files("snapshots/*/*/*.tar.zst")) == len(counters)+1 })

	restored := newServer(t)
	report := restored.restore(file)
	equal(t, report.at("missingSnapshots"), "[]")
	restored.start()
	want, got := s.objectsBetween(0, report.number("position")), map[string]doc{}
	for path := range want {
		if reply := restored.api(http.MethodGet, path, ""); reply.status != http.StatusNotFound {
			got[path] = reply.body
		}
	}
	// The new server has moved on those that were in motion.
	moved := restored.objectsBetween(report.number("floor"), restored.get("/v1/actors").number("position"))
	notSnapshots := slices.DeleteFunc(slices.Collect(maps.Keys(moved)), func(path string) bool { return strings.Contains(path, "/snapshots/") })
	equal(t, len(notSnapshots) <= 3*len(counters) && len(want) > 40, true)
	for path, object := range want {
		if _, changed := moved[path]; !changed {
			// A query adds counts to a tenant or a worker.
			equal(t, got[path].pick("metadata", "spec"), object.pick("metadata", "spec"))
			if strings.HasPrefix(path, "/v1/tenants/default/") {
				equal(t, got[path], object)
			}
		}
	}
	for _, kind := range []string{"actors", "snapshots"} {
		for _, name := range restored.get("/v1/" + kind).each("metadata.name") {
			equal(t, want["/v1/tenants/default/"+kind+"/"+name] != "", true)
		}
	}
	for _, name := range counters {
		saved := counts[want["/v1/tenants/default/actors/"+name].at("status.latestSnapshot")]
		await(t, name+" to settle", func() bool {
			return !slices.Contains([]string{"SUSPENDING", "RESUMING"}, restored.status(name).at("state"))
		})
		equal(t, restored.route(name, "/count"), ok(fmt.Sprint((`{"n":`+saved+`}`).number("n")+1)))
	}
	contains(t, restored.route("big", "/").body.at("Env"), "KEY=sesame")
	contains(t, restored.cli("admin", "verify").out, "ok: ")
}

func TestARestoreFencesOffTheOldLog(t *testing.T) {
	s := serve(t, "--keep-snapshots", "1", "--worker-label", "name=local")
	old := s.worker("old")
	s.poolOf("p", "", "p1")
	for _, name := range []string{"busy", "calm"} {
		s.actor(name, "", program("guest"))
		s.pin(name, "local")
		equal(t, s.route(name, "/count"), ok("1"))
		s.reach("suspend", name)
	}
	lost := s.status("busy").at("latestSnapshot")
	then := s.do("default.actor.create", createBody("last-taken", "calm"))
	position, page := then.at("position"), s.get("/v1/actors?pageSize=1").at("nextPageToken")
	s.do("default.actor.create", createBody("too-late", "calm"))
	equal(t, s.route("busy", "/count"), ok("2"))
	s.reach("suspend", "busy")
	s.awaitStored(2)
	file := s.backup()
	fence := s.lease("p", "").number("status.fence")
	attempt := s.reach("resume", "calm").number("attempt")
	must(t, old.Stop())

	byTime := newServer(t)
	first := byTime.restore(file, "--to-time", then.at("actor.metadata.createTime"))
	equal(t, first.at("position"), position)
	r := newServer(t, "--worker-label", "name=local")
	restoring := r.tryRestore(file, "--to-position", position)
	contains(t, restoring.err, `actor "default/busy" cannot wake`, lost)
	report := doc(restoring.out)
	equal(t, report.number("floor") > first.number("floor")+1000 && report.at("logId") != first.at("logId"), true)
	r.start()
	equal(t, strings.Join(r.get("/v1/actors").each("metadata.name"), " "), "busy calm last-taken")
	contains(t, r.actorVerb("resume", "busy").pick("error.code", "error.message"), "DATA_LOSS", "is missing")
	equal(t, r.route("calm", "/count"), ok("2"))
	equal(t, r.status("calm").number("attempt") > max(attempt, report.number("floor")), true)
	equal(t, r.lease("p", "").number("status.fence") > max(fence, report.number("floor")), true)
	contains(t, r.events("calm"), "ActorCreated", "ActorSuspended")

	for _, path := range []string{"/v1/watch?after=" + position, "/v1/changes?after=1"} {
		contains(t, r.api(http.MethodGet, path, "").body.pick("error.code", "error.message"), "OUT_OF_RANGE", "before the log was restored")
	}
	equal(t, r.api(http.MethodGet, "/v1/actors?pageSize=1&pageToken="+page, "").body.at("error.fields.0.path"), "pageToken")
	old.Server = r.Server
	contains(t, fmt.Sprint(old.Start(t.Context())), "belongs to another server")

	// Subscribers go on, and so does the log after a crash, and after another restore.
	changes, err := r.conn.SubscribeSync("roost.changes.default.actor.newer")
	must(t, err)
	newer := r.do("default.actor.create", createBody("newer", "calm")).at("position")
	change, err := changes.NextMsgWithContext(t.Context())
	must(t, err)
	equal(t, doc(change.Data).at("position"), newer)
	r.reach("suspend", "calm")
	r.Kill()
	must(t, os.RemoveAll(filepath.Join(r.DataDir, "views")))
	r.start()
	again := newServer(t, "--worker-label", "name=local")
	equal(t, again.restore(r.backup()).number("floor") > r.get("/v1/actors").number("position"), true)
	again.start()
	equal(t, again.route("calm", "/count"), ok("3"))
	contains(t, again.cli("admin", "verify").out, "ok: ")
}

func TestADamagedBackupIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	s := serve(t)
	s.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"sesame"}}`)
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.reach("suspend", "a")
	file := s.backup()
	whole, err := os.ReadFile(file)
	must(t, err)
	flipped := func(entry string) []byte {
		content := bytes.Clone(whole)
		content[bytes.Index(whole, []byte(entry))/512*512+512+20] ^= 1
		return content
	}
	faults := map[string][]byte{
		"empty": nil, "text": []byte("hello\n"), "half": whole[:len(whole)/2], "without its digest": whole[:len(whole)-2048], "less one byte": whole[:len(whole)-1],
		"twice": slices.Concat(whole, whole), "a bit in the log": flipped("store/_log/"), "a bit in a snapshot": flipped(".tar.zst\x00"), "a bit in a key": flipped("keys/"),
		"a bit in the manifest": flipped("roost-backup.json"),
	}
	target, damaged := newServer(t), filepath.Join(t.TempDir(), "damaged")
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		must(t, os.WriteFile(damaged, faults[name], 0o600))
		if refused := target.tryRestore(damaged); refused.code != 1 || !strings.Contains(refused.err, "is damaged") || exists(target.DataDir) {
			t.Errorf("%s: %+v", name, refused)
		}
	}
	contains(t, target.tryRestore(file, "--to-position", "9999").err, "the backup ends at position")
	contains(t, target.tryRestore(file, "--to-time", "2001-01-01T00:00:00Z").err, "the backup's log begins at")
	equal(t, target.restore(file, "--dry-run").at("keys") != "0" && !exists(target.DataDir), true)

	// It replaces nothing, except what a restore has left unfinished.
	contains(t, s.tryRestore(file).err, "has a log")
	contains(t, target.tryRestore(file, "--snapshot-store", filepath.Join(s.DataDir, "snapshots")).err, "is not empty")
	must(t, os.WriteFile(filepath.Join(target.DataDir, "keys"), nil, 0o600))
	contains(t, target.tryRestore(file).err, "not a directory")
	contains(t, target.refusal(), "has not finished")
	must(t, os.Remove(filepath.Join(target.DataDir, "keys")))
	target.restore(file)
	target.start()
	equal(t, target.route("a", "/count"), ok("2"))

	token := s.token("t", `"scope":"WRITE","tenant":"default"`)
	equal(t, s.fetch(http.MethodPost, s.HTTPURL+"/v1/admin/backup", "", "Authorization", "Bearer "+token).status, http.StatusForbidden)
}
