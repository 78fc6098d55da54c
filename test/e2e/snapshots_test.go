package e2e_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s *server) awaitStored(count int) {
	s.t.Helper()
	await(s.t, fmt.Sprint(count, " snapshots to be left"), func() bool {
		return len(s.files("snapshots/*/*")) == count && len(s.get("/v1/snapshots").each("metadata")) == count
	})
}

func TestRevert(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	var snapshots []string
	for i := range 2 {
		equal(t, s.route("a", "/count"), ok(fmt.Sprint(i+1)))
		snapshots = append(snapshots, s.reach("suspend", "a").at("latestSnapshot"))
	}
	equal(t, s.route("a", "/count"), ok("3"))
	pid := s.route("a", "/pid").body
	equal(t, s.cli("actor", "revert", "--yes", "a").out, "actor \"default/a\" is SUSPENDED\n")
	equal(t, alive(pid), false)
	equal(t, s.route("a", "/count"), ok("3"))

	// Back, and forward again.
	for i, want := range []string{"2", "3"} {
		equal(t, s.cli("actor", "revert", "--yes", "a", "--snapshot", snapshots[i]).code, 0)
		equal(t, s.route("a", "/count"), ok(want))
	}

	s.reach("revert", "a")
	flipBit(t, s.files("snapshots/*/" + snapshots[1] + "/*.tar.zst")[0], 40)
	contains(t, s.actorVerb("resume", "a").pick("error.code", "error.message"), "DATA_LOSS", `revert the actor to the older snapshot "`+snapshots[0])
	s.do("default.actor.revert", `{"name":"a","snapshot":"`+snapshots[0]+`"}`)
	equal(t, s.route("a", "/count"), ok("2"))

	s.actor("b", "", program("guest"))
	equal(t, s.request("roost.cmd.default.actor.revert", `{"name":"b","snapshot":"`+snapshots[0]+`"}`).at("error.code"), "FAILED_PRECONDITION")
}

func TestClonesAndWhatTheyKeep(t *testing.T) {
	s := serve(t, "--keep-snapshots", "1")
	s.actor("a", `"scope":"PUBLISHED",`, program("guest"))
	s.template("private", "", spec("", program("guest")))
	equal(t, s.route("a", "/count"), ok("1"))
	contains(t, s.cli("tag", "create", "v1", "--actor", "a").err, "suspend it first")
	tagged := s.reach("suspend", "a").at("latestSnapshot")
	for range 2 {
		equal(t, s.cli("tag", "create", "v1", "--actor", "a").code, 0)
	}
	contains(t, s.cli("tag", "create", "v1", "--actor", "a", "--scope", "published").err, "already exists")
	s.do("_.tenant.create", `{"metadata":{"name":"acme"},"wait":"80s"}`)

	clone := func(tenant, template, tag string) string {
		return s.request("roost.cmd."+tenant+".actor.create",
			fmt.Sprintf(`{"metadata":{"name":"a"},"spec":{"template":%q,"sourceTag":{"tenant":"default","name":%q}}}`, template, tag)).pick("error.code", "error.message")
	}
	contains(t, clone("acme", "default/private", "none"), "FAILED_PRECONDITION", "is not PUBLISHED")
	contains(t, clone("nowhere", "default/a", "none"), `NOT_FOUND tag`)
	contains(t, clone("acme", "default/a", "v1"), "FAILED_PRECONDITION tag", "is not PUBLISHED")
	s.do("_.tenant.update", `{"name":"acme","updateMask":"spec.trusted","spec":{"trusted":true}}`)
	holder := s.as(s.token("acme", `"tenant":"acme","scope":"WRITE"`))
	for _, tag := range []string{"v1", "none"} {
		refusal := holder.request("roost.cmd.acme.actor.create", `{"metadata":{"name":"a"},"spec":{"template":"default/a","sourceTag":{"tenant":"default","name":"`+tag+`"}}}`)
		equal(t, refusal.pick("error.code", "error.message"), `FAILED_PRECONDITION tag "default/`+tag+`" does not exist, or is not PUBLISHED`)
	}
	contains(t, clone("default", "private", "v1"), "FAILED_PRECONDITION", "another template")
	contains(t, clone("default", "a", "v1"), "ALREADY_EXISTS")
	equal(t, s.cli("tag", "update", "v1", "--scope", "PUBLISHED").code, 0)
	contains(t, clone("nowhere", "default/a", "v1"), `FAILED_PRECONDITION tenant "nowhere"`)
	equal(t, clone("acme", "default/a", "v1"), " ")
	equal(t, s.cli("actor", "create", "twin", "--template", "a", "--from-tag", "v1").code, 0)

	// The tag keeps it, then the clone does; the other tenant has bytes of its own.
	equal(t, s.route("a", "/count"), ok("2"))
	s.reach("suspend", "a")
	s.do("default.tag.delete", `{"name":"v1"}`)
	s.awaitStored(3)
	equal(t, s.route("twin", "/count"), ok("2"))
	s.reach("suspend", "twin")
	s.awaitGone("/v1/tenants/default/snapshots/" + tagged)
	s.reach("delete", "a")
	s.reach("delete", "twin")
	s.awaitStored(1)
	equal(t, s.fetch(http.MethodPost, s.RouterURL+"/count", "", "Roost-Actor", "acme/a"), ok("2"))
	contains(t, s.cli("template", "delete", "--yes", "a").err, "in use by 1 actor")
}

func TestForkIsOneStep(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("roost-counter"))
	equal(t, s.cli("actor", "update", "a", "-l", "team=ml,old=1").code, 0)
	equal(t, s.cli("actor", "update", "a", "--remove-label", "old").code, 0)
	equal(t, s.route("a", "/count"), ok("1"))
	contains(t, s.cli("actor", "fork", "a", "a").err, "already exists")
	equal(t, s.status("a").at("latestSnapshot"), "")

	equal(t, s.cli("actor", "fork", "a", "b").out, "actor \"default/b\" created, SUSPENDED\n")
	equal(t, s.status("a").at("state"), "RUNNING")
	equal(t, s.get("/v1/tenants/default/actors/b").at("metadata.labels"), `{"team":"ml"}`)
	equal(t, fmt.Sprint(s.route("b", "/count").body, s.route("b", "/count").body, s.route("a", "/count").body), "232")

	manifest := func(template string) string {
		return writeFile(t, "a.yaml", "{kind: Actor, metadata: {name: b, labels: {v: 2}}, spec: {template: "+template+"}}")
	}
	equal(t, s.cli("apply", "-f", manifest("a")).out, "actor \"default/b\" updated\n")
	s.template("other", "", spec("", "true"))
	equal(t, s.cli("apply", "-f", manifest("other")).out, "actor \"default/b\" updated\n")
	equal(t, s.status("b").at("upgrade.pendingFrom"), "a")
	contains(t, s.cli("apply", "-f", manifest("other, sourceTag: {name: t}")).err, `"spec.sourceTag" cannot be changed`)
}

var sleeps = flag.Int("sleeps", 40, "how often the test of bounded storage suspends its actor")

func TestManySleepsLeaveStorageBounded(t *testing.T) {
	s := serveWorkers(t, "--sweep-interval", "20ms")
	w := s.worker("w", "--cache-size", "8Ki")
	s.actor("a", "", program("roost-counter"))
	for i := range *sleeps {
		equal(t, s.route("a", "/"), ok(fmt.Sprint(i+1)))
		s.reach("suspend", "a")
	}
	s.awaitStored(3)
	equal(t, len(w.files("cache/*")), 2)
	equal(t, w.restores(), fmt.Sprint(*sleeps-1, " 0"))

	area := s.files("snapshots/*")[0]
	for _, name := range []string{"a-half.partial", "a-unnamed"} {
		// Made elsewhere, or the sweeper could take it half made.
		stray := t.TempDir()
		must(t, os.Mkdir(filepath.Join(stray, "x"), 0o700))
		must(t, os.Rename(stray, filepath.Join(area, name)))
	}
	s.awaitStored(3)
	equal(t, s.route("a", "/"), ok(fmt.Sprint(*sleeps+1)))
}

func TestAFailedUploadKeepsTheLocalStateAndThePreviousSnapshot(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w")
	s.actor("a", "", "sh", "-c", `head -c 5000000 /dev/urandom >big; exec "$0"`, program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	previous := s.reach("suspend", "a").at("latestSnapshot")
	equal(t, s.route("a", "/count"), ok("2"))
	area := s.files("snapshots/*")[0]
	must(t, os.Rename(area, area+".away"))
	failed := s.actorVerb("suspend", "a")
	equal(t, failed.pick("actor.status.crashCause", "actor.status.unsavedOn", "actor.status.latestSnapshot"), "SAVE_FAILED w "+previous)
	must(t, os.Rename(area+".away", area))
	equal(t, s.route("a", "/count"), ok("3"))

	// And a snapshot that is missing is known for that on another worker.
	latest := s.reach("suspend", "a").at("latestSnapshot")
	must(t, os.RemoveAll(filepath.Join(area, latest)))
	s.worker("v")
	s.pin("a", "v")
	contains(t, s.actorVerb("resume", "a").pick("error.code", "error.message"), "DATA_LOSS", "is missing", previous)
}

func TestVolumes(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	own, others, shared := t.TempDir(), t.TempDir(), t.TempDir()
	const script = `echo x >>"$ROOST_VOLUME_MY_DISK/starts"; exec "$0"`
	for name, class := range map[string]string{"local": "fast", "roams": "nfs", "gone": "fast"} {
		s.template(name, `"volumes":[{"name":"my-disk","storageClass":"`+class+`"}],`, spec("", "sh", "-c", script, program("guest")))
	}
	contains(t, s.request("roost.cmd.default.actor.create", createBody("local", "local")).at("error.message"), `no worker declares the storage class "fast"`)
	first := s.worker("first", "--volume-class", "fast="+own, "--shared-volume-class", "nfs="+shared)
	starts := func(root, actor string) int {
		text, _ := os.ReadFile(filepath.Join(root, s.get("/v1/tenants/default/actors/"+actor).at("metadata.uid"), "my-disk", "starts"))
		return strings.Count(string(text), "x")
	}
	for _, name := range []string{"local", "roams", "gone"} {
		equal(t, s.do("default.actor.create", createBody(name, name)).at("actor.status.volumes.0.state"), "PENDING")
		s.reach("resume", name)
		equal(t, s.reach("suspend", name).at("volumes.0.state"), "CREATED")
	}
	contains(t, s.cli("actor", "fork", "local", "x").err, "cannot be cloned")

	// A revert leaves a volume alone, and only a shared one can follow its actor.
	s.worker("second", "--volume-class", "fast="+others, "--shared-volume-class", "nfs="+shared)
	s.pin("local", "second")
	equal(t, s.request("roost.cmd.default.actor.resume", `{"name":"local"}`).at("error.code"), "RESOURCE_EXHAUSTED")
	s.pin("local", "")
	s.reach("resume", "local")
	s.reach("revert", "local")
	for _, worker := range []string{"second", "first"} {
		s.pin("roams", worker)
		equal(t, s.reach("resume", "roams").at("worker"), worker)
		s.reach("suspend", "roams")
	}
	s.pin("roams", "")
	s.reach("resume", "roams")
	equal(t, fmt.Sprint(starts(own, "local"), starts(shared, "roams")), "2 4")

	first.Kill()
	s.awaitState("roams", "CRASHED")
	s.reach("revert", "roams")
	for _, name := range []string{"local", "roams"} {
		equal(t, s.route(name, "/").status, http.StatusServiceUnavailable)
		contains(t, s.actorVerb("resume", name).pick("error.code", "error.message"), "FAILED_PRECONDITION", "`force`")
		equal(t, s.cli("actor", "resume", name, "--force").code, 0)
	}
	equal(t, fmt.Sprint(starts(others, "local"), starts(shared, "roams")), "1 5")
	contains(t, s.status("local").at("dataLoss"), `volume "my-disk" starts empty`)

	// One that has gone missing is not made again in silence.
	s.reach("suspend", "local")
	must(t, os.Rename(others, others+".away"))
	contains(t, s.actorVerb("resume", "local").at("error.message"), "is missing")
	must(t, os.Rename(others+".away", others))
	for _, name := range []string{"local", "roams", "gone"} {
		s.do("default.actor.delete", `{"name":"`+name+`","force":true,"wait":"80s"}`)
	}
	first.start()
	await(t, "the volumes to go", func() bool {
		left, _ := filepath.Glob(filepath.Join(filepath.Dir(own), "*", "*", "my-disk"))
		return len(left) == 0
	})
}
