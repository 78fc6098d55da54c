package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestMemorySurvivesSuspendsAcrossWorkers(t *testing.T) {
	gvisor := runsc(t)
	s := serveWorkers(t)
	workers := []*worker{s.worker("east", "--runsc", gvisor), s.worker("west", "--runsc", gvisor)}
	s.sandboxed("", guestBox(), "a")
	sum := s.ask("a", "grow", "4")
	for _, path := range []string{"/data/kept", "/tmp/kept", "/kept"} {
		equal(t, s.ask("a", "write", path), "written")
	}
	for round := 1; round <= 20; round++ {
		w := workers[round/2%2]
		equal(t, s.reach("suspend", "a").at("state"), "SUSPENDED")
		s.pin("a", w.Name)
		equal(t, s.ask("a", "add", ""), fmt.Sprint(round))
		equal(t, s.status("a").at("worker"), w.Name)
	}
	equal(t, s.ask("a", "sum", ""), sum)
	for _, path := range []string{"/data/kept", "/tmp/kept", "/kept"} {
		equal(t, s.ask("a", "read", path), "written")
	}
	content := doc(s.get("/v1/tenants/default/snapshots/" + s.status("a").at("latestSnapshot")).at("spec.content"))
	equal(t, content.pick("scope", "needs"), "FULL "+s.get("/v1/workers/east").at("spec.sandbox"))
	equal(t, s.status("a").at("dataLoss"), "")

	// Where it slept, it wakes from the cache.
	var cached, fetched int
	_, _ = fmt.Sscan(workers[0].restores(), &cached, &fetched)
	s.reach("suspend", "a")
	equal(t, s.ask("a", "add", ""), "21")
	equal(t, workers[0].restores(), fmt.Sprint(cached+1, fetched))

	left := tracesIn(t, workers[0].DataDir)
	s.reach("suspend", "a")
	left.awaitGone(t, workers[0].Pid())
}

func TestForksAndClonesDiverge(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(`"scope":"PUBLISHED",`, guestBox(), "a")
	equal(t, s.ask("a", "add", "")+s.ask("a", "add", ""), "12")
	for _, name := range []string{"b", "c"} {
		equal(t, s.cli("actor", "fork", "a", name).code, 0)
	}
	equal(t, s.ask("b", "add", "")+s.ask("b", "add", "")+s.ask("c", "add", "")+s.ask("a", "add", ""), "3433")
	equal(t, s.ask("a", "name", "")+s.ask("b", "name", "")+s.ask("c", "name", ""), "abc")
	equal(t, s.ask("b", "write", "/data/own"), "written")
	contains(t, s.ask("c", "read", "/data/own"), "no such file")

	s.do("default.tag.create", `{"metadata":{"name":"v1"},"spec":{"scope":"PUBLISHED","snapshot":"`+s.reach("suspend", "b").at("latestSnapshot")+`"}}`)
	s.do("_.tenant.create", `{"metadata":{"name":"other"},"wait":"80s"}`)
	s.do("other.actor.create", `{"metadata":{"name":"clone"},"spec":{"template":"default/a","sourceTag":{"tenant":"default","name":"v1"}}}`)
	s.do("other.actor.create", createBody("fresh", "default/a"))
	foreign := func(actor, path string) doc {
		return s.fetch(http.MethodPost, s.RouterURL+path, "", "Roost-Actor", "other/"+actor).body
	}
	equal(t, foreign("clone", "/do/add")+foreign("fresh", "/do/add")+foreign("clone", "/do/read?arg=/run/roost/tenant"), "51other")
	equal(t, string(foreign("clone", "/do/born")), s.ask("a", "born", ""))
}

func TestGoldenSnapshotSkipsStartUp(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(`"idle":{"suspendAfter":"1h"},"snapshots":{"golden":true,"warmUp":"50ms"},`, guestBox(), "a", "b", "booted", "later")
	status := doc(s.get("/v1/tenants/default/templates/a").at("status"))
	snapshot := status.at("goldenSnapshot")
	equal(t, s.get("/v1/operations/"+status.at("operation")).pick("spec.action", "status.state", "status.handle"), "PREPARE_TEMPLATE SUCCEEDED "+snapshot)
	equal(t, strings.Join(s.get("/v1/tenants/default/actors").each("metadata.name"), " "), "a b booted later")

	born := s.ask("a", "born", "")
	equal(t, s.ask("b", "born", ""), born)
	equal(t, s.lastStart("b").at("source"), "GOLDEN")
	equal(t, s.cli("actor", "resume", "booted", "--boot").code, 0)
	equal(t, s.lastStart("booted").at("source"), "EMPTY")
	equal(t, s.ask("booted", "born", "") == born, false)

	// Boot never skips an actor's own state.
	equal(t, s.ask("a", "add", ""), "1")
	s.reach("suspend", "a")
	s.do("default.actor.resume", `{"name":"a","boot":true,"wait":"80s"}`)
	equal(t, s.ask("a", "add", ""), "2")

	equal(t, s.cli("template", "prepare", "a").out, "template \"default/a\" is READY\n")
	s.awaitGone("/v1/tenants/default/snapshots/" + snapshot)
	equal(t, s.ask("later", "born", "") == born, false)
	equal(t, s.lastStart("later").at("source"), "GOLDEN")

	for _, name := range []string{"a", "b", "booted", "later"} {
		s.do("default.actor.delete", `{"name":"`+name+`","force":true,"wait":"80s"}`)
	}
	s.do("default.template.delete", `{"name":"a"}`)
	s.awaitStored(0)
}

func TestPreparationThatCannotEnd(t *testing.T) {
	s := serveSandboxes(t)
	failed := s.prepared("broken", golden, shell(boxed(""), "echo no such module >&2; exit 7"))
	equal(t, failed.pick("error.code", "template.status.state"), "FAILED_PRECONDITION FAILED")
	contains(t, failed.at("error.message"), "exited with code 7", "no such module")
	equal(t, s.get("/v1/operations/"+failed.at("template.status.operation")).at("status.state"), "FAILED")

	personal := s.prepared("personal", golden, spec(boxed(""), "/guest", "{{.Name}}"))
	contains(t, personal.pick("template.status.state", "template.status.message"), "READY it has no golden snapshot, since its arguments")

	s.template("slow", `"snapshots":{"golden":true,"warmUp":"1h"},`, guestBox())
	name := s.get("/v1/tenants/default/templates/slow").at("status.operation")
	await(t, "its actor", func() bool {
		return s.api(http.MethodGet, "/v1/tenants/default/actors/"+name, "").body.at("status.state") == "RUNNING"
	})
	equal(t, s.route(name, "/do/add").status, http.StatusNotFound)
	left := tracesIn(t, s.DataDir)
	s.do("default.template.delete", `{"name":"slow"}`)
	equal(t, s.get("/v1/operations/"+name).pick("status.state", "status.message"), "FAILED the template was deleted")
	s.awaitGone("/v1/tenants/default/actors/" + name)
	left.awaitGone(t, s.Pid())
}

func TestPreparationOutlastsAKilledServer(t *testing.T) {
	flag, raise := flagFile(t)
	s := serveSandboxes(t)
	s.template("a", golden, spec(boxed("", mount(filepath.Dir(flag), "/flags")), "/guest", "-listen-after", "/flags/flag"))
	await(t, "its sandbox", func() bool { return len(s.files("worker/actors/*/process.jsonl")) > 0 })
	s.Kill()
	raise()
	s.start()
	await(t, "the template to be READY", func() bool { return s.get("/v1/tenants/default/templates/a").at("status.state") == "READY" })
	s.do("default.actor.create", createBody("a", "a"))
	equal(t, s.ask("a", "add", "")+s.lastStart("a").at("source"), "1GOLDEN")
}

func TestOpenRequestEndsBeforeTheCheckpoint(t *testing.T) {
	s := serveSandboxes(t, "--drain-timeout", "80s")
	s.sandboxed("", guestBox(), "a")
	body, more := io.Pipe()
	reply, err := open(t.Context(), http.MethodPost, s.RouterURL+"/echo", body, "Roost-Actor", "default/a")
	must(t, err)
	defer func() { _ = reply.Body.Close() }()
	s.do("default.actor.suspend", `{"name":"a"}`)
	later := s.routeLater("a", "/do/add")
	_, err = io.WriteString(more, "still here")
	must(t, err)
	must(t, more.Close())
	echoed, err := io.ReadAll(reply.Body)
	must(t, err)
	equal(t, string(echoed), "still here")
	equal(t, <-later, ok("1"))
	equal(t, s.lastStart("a").at("source"), "SNAPSHOT")
}

func TestPausedSandboxesPastTheLimitGoToDisk(t *testing.T) {
	s := serveSandboxes(t, "--max-paused", "1")
	s.sandboxed(`"maxUnsavedAge":"0s",`, guestBox(), "a", "b")
	shelve := func() {
		s.reach("pause", "a")
		s.reach("resume", "b")
		s.reach("pause", "b")
		await(t, "a checkpoint in place of the sandbox", func() bool {
			return len(s.files("worker/actors/*/checkpoint/seal.json")) == 1 && len(s.files("worker/actors/*/sandbox.json")) == 1
		})
		equal(t, s.status("a").at("state"), "PAUSED")
	}
	equal(t, s.ask("a", "add", ""), "1")
	s.reach("pause", "a")
	equal(t, s.ask("a", "add", "")+s.lastStart("a").at("source"), "2MEMORY")
	shelve()
	equal(t, s.ask("a", "add", "")+s.lastStart("a").at("source"), "3CHECKPOINT")
	shelve()
	s.reach("suspend", "a")
	equal(t, s.ask("a", "add", "")+s.lastStart("a").at("source"), "4SNAPSHOT")

	// Both the checkpoint and the frozen sandbox outlive their worker.
	shelve()
	s.Kill()
	s.start()
	equal(t, s.ask("a", "add", "")+s.status("a").at("dataLoss"), "5")
	equal(t, s.ask("b", "add", "")+s.lastStart("b").at("source")+s.status("b").at("dataLoss"), "1MEMORY")
}

func TestScopeDataKeepsOnlyTheDataDirectory(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(`"snapshots":{"onSuspend":"DATA"},`, guestBox(), "thawed")
	s.sandboxed(`"snapshots":{"onPause":"DATA"},`, guestBox(), "ended")
	// The first count is in memory, and the second is saved on SIGTERM.
	counts := func(actor string) string { return s.ask(actor, "add", "") + string(s.route(actor, "/count").body) }
	for actor, afterPause := range map[string]string{"thawed": "22", "ended": "12"} {
		equal(t, counts(actor), "11")
		s.reach("pause", actor)
		equal(t, counts(actor), afterPause)
		s.reach("pause", actor)
		snapshot := s.reach("suspend", actor).at("latestSnapshot")
		equal(t, s.get("/v1/tenants/default/snapshots/"+snapshot).pick("spec.content.scope", "spec.content.needs"), "DATA ")
		equal(t, counts(actor), "13")
		equal(t, s.status(actor).at("dataLoss"), "")
	}
}

func TestSandboxHasVolumesAndProbes(t *testing.T) {
	s := serveSandboxes(t, "--volume-class", "disk="+t.TempDir())
	checks := probes(`{"name":"web","httpProbe":{"url":"/do/born"}}`,
		`{"name":"file","schedule":{"interval":"20ms"},"executableProbe":{"executableTemplate":`+spec("", "/guest", "-exists", "/tmp/ready")+`}}`)
	s.sandboxed(`"volumes":[{"name":"big","storageClass":"disk"}],`, shell(boxed("")+checks, "touch /tmp/ready; exec /guest"), "a")
	equal(t, s.ask("a", "write", "/volumes/big/file")+s.ask("a", "hold", "/volumes/big/file"), "writtenheld")
	for _, count := range []string{"1", "2", "3"} {
		s.reach("suspend", "a")
		equal(t, s.ask("a", "add", "")+s.ask("a", "read", "/volumes/big/file")+s.status("a").at("healthStatus"), count+"writtenHEALTHY")
	}
	contains(t, string(s.route("a", "/").body), "ROOST_VOLUME_BIG=/volumes/big", "ROOST_DATA_DIR=/data", `"Dir":"/data"`)
}

func TestMemoryWithSecretsIsNeverShared(t *testing.T) {
	s := serveSandboxes(t)
	s.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"hunter2"}}`)
	secretive := spec(boxed("")+`"env":[{"name":"KEY","secret":"key"}],`, "/guest")
	s.sandboxed(golden, secretive, "a")
	contains(t, s.get("/v1/tenants/default/templates/a").at("status.message"), "no golden snapshot", "secrets")
	contains(t, s.route("a", "/").body.at("Env"), "KEY=hunter2")
	tag := func(actor, scope string) doc {
		return s.request("roost.cmd.default.tag.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"snapshot":%q,"scope":%q}}`, actor, s.reach("suspend", actor).at("latestSnapshot"), scope))
	}
	contains(t, tag("a", "PUBLISHED").at("error.message"), "was given secrets")
	equal(t, tag("a", "TENANT").at("error"), "")
	contains(t, s.request("roost.cmd.default.tag.update", `{"name":"a","updateMask":"spec.scope","spec":{"scope":"PUBLISHED"}}`).at("error.message"), "was given secrets")

	s.sandboxed(`"snapshots":{"onSuspend":"DATA"},`, secretive, "b")
	s.reach("resume", "b")
	equal(t, tag("b", "PUBLISHED").at("error"), "")
}
