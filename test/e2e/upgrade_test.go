package e2e_test

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s *server) refusedWith(text string, args ...string) {
	s.t.Helper()
	result := s.cli(args...)
	if result.code == 0 {
		s.t.Fatalf("roost %s succeeded: %+v", strings.Join(args, " "), result)
	}
	contains(s.t, result.err, text)
}

func TestUpgradeAndRevertOfOneActor(t *testing.T) {
	s := serve(t, "--keep-snapshots", "1")
	for version := 1; version <= 3; version++ {
		s.shipNotes(version)
	}
	template := func(name string) string { return s.get("/v1/tenants/default/actors/" + name).at("spec.template") }
	s.succeed("actor", "create", "a", "--template", "v1")
	equal(t, s.note("a", "one"), `1 ["one"]`)
	s.refusedWith("does not exist", "actor", "update", "a", "--template", "v9")

	// The program that runs is left alone, and keeps its template. A paused one is saved before the new one starts.
	s.succeed("actor", "update", "a", "--template", "default/v2")
	equal(t, s.note("a", "two"), `1 ["one", "two"]`)
	s.refusedWith("in use by 1 actor", "template", "delete", "v1", "--yes", "--force")
	s.reach("pause", "a")
	equal(t, s.note("a", "three"), `2 ["one", "two", "three"]`)
	before := s.status("a").at("upgrade.previousSnapshot")
	s.reach("suspend", "a")
	s.reach("restart", "a")

	// Code that fails has changed only a copy.
	s.succeed("actor", "update", "a", "--template", "v3")
	s.refusedWith("v3 is broken", "actor", "restart", "a")
	contains(t, s.status("a").at("message"), `template "v3"`, "its data is as it was")
	s.reach("revert", "a")
	equal(t, template("a"), "default/v2")
	equal(t, s.note("a", ""), `2 ["one", "two", "three"]`)

	// The snapshot from before outlives --keep-snapshots, and brings its template to a fork, a clone and a revert.
	s.succeed("actor", "fork", "a", "b", "--snapshot", before)
	equal(t, s.note("b", ""), `1 ["one", "two"]`)
	s.succeed("tag", "create", "old", "--snapshot", before)
	s.refusedWith("another template", "actor", "create", "c", "--template", "v2", "--from-tag", "old")
	s.succeed("actor", "delete", "b", "--yes", "--force")
	s.refusedWith("could be reverted to", "template", "delete", "v1", "--yes")
	s.succeed("actor", "revert", "a", "--upgrade", "--yes")
	equal(t, template("a")+" "+s.note("a", ""), `v1 1 ["one", "two"]`)
	s.refusedWith("no upgrade to undo", "actor", "revert", "a", "--upgrade", "--yes")

	// Without its template only a snapshot's data can come back.
	s.succeed("actor", "update", "a", "--template", "v2")
	s.reach("restart", "a")
	s.succeed("template", "delete", "v1", "--yes", "--force")
	s.refusedWith("has been deleted", "actor", "revert", "a", "--yes")
	s.succeed("actor", "revert", "a", "--keep-template", "--yes")
	equal(t, s.note("a", ""), `2 ["one", "two"]`)
	s.succeed("admin", "verify")
}

// mirror answers with what its own environment and files say. It counts in memory, and writes the count down at SIGTERM.
const mirror = `import json, os, signal, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
count, code = 0, Path(os.environ["ROOST_CODE_DIR"])
held = open(code / "version")
class Mirror(BaseHTTPRequestHandler):
    def do_POST(self):
        global count
        count += 1
        with open("visits", "a") as file: file.write("x")
        held.seek(0)
        body = json.dumps({"count": count, "version": held.read(), "visits": Path("visits").read_text(), "stopped": Path("stopped").exists(),
            "env": dict(os.environ), "files": {f.name: f.read_text() for f in Path(os.environ["ROOST_IDENTITY_DIR"]).glob("env/*")},
            "code": " ".join(sorted(str(f.relative_to(code)) for f in code.rglob("*"))), "writable": os.access(code, os.W_OK)}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
signal.signal(signal.SIGTERM, lambda *_: (Path("stopped").touch(), os._exit(0)))
HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Mirror).serve_forever()
`

// mirrorFolder takes further files as pairs of name and text.
func mirrorFolder(t *testing.T, version string, more ...string) string {
	t.Helper()
	dir := codeDir(t)
	more = append(more, "mirror.py", mirror, "version", version)
	for i := 0; i < len(more); i += 2 {
		path := filepath.Join(dir, more[i])
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(more[i+1]), 0o600))
	}
	return dir
}

func (s *server) look(paths ...string) string {
	s.t.Helper()
	reply := s.route("a", "/")
	if reply.status != http.StatusOK {
		s.t.Fatalf("%+v", reply)
	}
	return reply.body.pick(paths...)
}

// checkOwnSettings takes the verb after which the program's memory goes on, and the flags of its template.
func checkOwnSettings(s *server, sleep string, flags ...string) {
	t := s.t
	t.Helper()
	s.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"first"}}`)
	s.succeed(append(append([]string{"template", "create", "m", "--public", "--from", mirrorFolder(t, "1"), "-e", "PLAN=free", "-e", "LIB=$ROOST_CODE_DIR/lib"}, flags...), "--", python, "mirror.py")...)
	const plan = "$ROOST_CODE_DIR/{{.Name}}"
	s.succeed("actor", "create", "a", "--template", "m", "-e", "PLAN="+plan, "-e", "OLD=1", "--secret", "KEY=key")
	equal(t, s.look("count", "env.PLAN", "files.PLAN", "env.KEY", "files.KEY", "writable"), "1 "+plan+" "+plan+" first first false")
	equal(t, s.look("env.LIB"), s.look("env.ROOST_CODE_DIR")+"/lib")

	s.reach(sleep, "a")
	s.do("default.secret.update", `{"name":"key","spec":{"value":"second"}}`)
	s.succeed("actor", "update", "a", "-e", "PLAN=pro", "--remove-env", "OLD")
	equal(t, s.look("count", "env.KEY", "files.KEY", "files.PLAN", "files.OLD", "stopped"), "4 first second pro  false")
	s.succeed("actor", "restart", "a")
	equal(t, s.look("count", "env.KEY", "env.PLAN", "env.OLD", "visits", "stopped"), "1 second pro  xxxxx true")
	equal(t, s.status("a").at("dataLoss"), "")
	if history := string(s.get("/v1/tenants/default/actors/a/history")); strings.Contains(history, "second") {
		t.Fatal("a secret is in", history)
	}
}

func TestOwnSettingsOfAProcess(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w")
	checkOwnSettings(s, "pause")
	contains(t, s.request("roost.cmd.default.actor.update",
		`{"name":"a","updateMask":"spec.env","spec":{"env":[{"name":"../x"},{"name":"PORT"},{"name":"ROOST_X"}]}}`).at("error.message"), "env[0].name", "env[1].name", "env[2].name")
	s.succeed("actor", "update", "a", "--secret", "KEY=missing")
	s.refusedWith(`secret "default/missing" does not exist`, "actor", "restart", "a")
}

func tarOf(t *testing.T, headers ...tar.Header) string {
	t.Helper()
	var archive strings.Builder
	out := tar.NewWriter(&archive)
	for _, header := range headers {
		must(t, out.WriteHeader(&header))
	}
	must(t, out.Close())
	return archive.String()
}

func (s *server) upload(tenant, body string) response {
	return s.api(http.MethodPut, fmt.Sprintf("/v1/tenants/%s/bundles/sha256:%x", tenant, sha256.Sum256([]byte(body))), body)
}

func TestBundlesAreSharedCheckedAndCollected(t *testing.T) {
	s := serveWorkers(t, "--keep-bundles", "5s")
	w := s.worker("w", "--code-cache-size", "1")
	s.tenant("vendor", "")
	bundles := func() string { return strings.Join(s.get("/v1/tenants/vendor/snapshots").each("spec.codeDigest"), " ") }
	files := []string{".roostignore", "\ufeff*.log\r\n", "debug.log", "", ".git/HEAD", "", "lib/a.py", ""}
	create := func(name string) string {
		return s.succeed("-t", "vendor", "template", "create", name, "--public", "--scope", "published", "--from", mirrorFolder(t, "1", files...), "--", python, "./mirror.py")
	}
	contains(t, create("m"), "3 files", "uploaded")
	digest := bundles()
	contains(t, create("same"), "stored already: "+digest)
	if s.get("/v1/tenants/vendor").number("status.usage.snapshotBytes") == 0 {
		t.Fatal("the bundle is not counted")
	}

	// Another tenant runs it, and cannot name it. The worker's bound spares only what runs.
	s.do("default.actor.create", createBody("a", "vendor/m"))
	equal(t, s.look("code"), "lib lib/a.py mirror.py version")
	equal(t, len(w.files("code/*")), 1)
	s.reach("suspend", "a")
	await(t, "the worker to drop the code", func() bool { return len(w.files("code/*")) == 0 })
	contains(t, s.request("roost.cmd.default.template.create",
		`{"metadata":{"name":"t"},"spec":{"code":{"digest":"`+digest+`"},"executable":{"executablePath":"x"}}}`).at("error.message"), "upload it first")

	stored := s.files("snapshots/*/code-*/*.zst")
	equal(t, len(stored), 1)
	must(t, os.WriteFile(stored[0], []byte("damaged"), 0o600))
	contains(t, s.actorVerb("resume", "a").at("error.message"), "fetching its code", "does not match its digest")

	good := tarOf(t, tar.Header{Name: "./deep/file"})
	for body, want := range map[string]string{
		tarOf(t, tar.Header{Name: "../x"}):                                           "leaves the bundle",
		tarOf(t, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/etc"}): "outside the bundle",
		"not an archive": "not a whole, uncompressed tar",
	} {
		contains(t, s.upload("vendor", body).body.at("error.message"), want)
	}
	contains(t, s.api(http.MethodPut, "/v1/tenants/vendor/bundles/sha256:"+strings.Repeat("0", 64), good).body.at("error.message"), "is not that of the body")
	equal(t, s.as(s.token("other", `"tenant":"default","scope":"WRITE"`)).upload("vendor", good).status, http.StatusForbidden)
	s.tenant("small", `"quotas":{"snapshotBytes":"1Ki"}`)
	contains(t, s.upload("small", good).body.at("error.message"), "quota snapshotBytes")
	huge := mirrorFolder(t, "1", "huge", "")
	must(t, os.Truncate(filepath.Join(huge, "huge"), 2<<30))
	s.refusedWith("over the limit of 1 GiB", "template", "upload", huge)

	// One that no template names goes by itself, and the other with its last template.
	equal(t, s.upload("vendor", good).body.at("snapshot.status.state"), "READY")
	s.do("vendor.template.delete", `{"name":"same"}`)
	await(t, "the unused bundles to go", func() bool { return bundles() == digest })
	s.reach("delete", "a")
	s.do("vendor.template.delete", `{"name":"m"}`)
	await(t, "all bundles to go", func() bool { return bundles() == "" && len(s.files("snapshots/*/code-*")) == 0 })
	equal(t, s.upload("vendor", good).status, http.StatusOK)
	s.do("_.tenant.delete", `{"name":"vendor","cascade":true,"wait":"80s"}`)
}

func TestAnUpgradeGivesAnUntrustedTenantNoMoreReach(t *testing.T) {
	s := serveWorkers(t)
	s.tenant("guest", "")
	for name, fields := range map[string]string{"bare": ``, "own": `,"executionType":"SANDBOX"`, "mounts": `,"executionType":"SANDBOX","sandbox":{"mounts":[{"hostPath":"/srv"}]}`} {
		s.do("guest.template.create", `{"metadata":{"name":"`+name+`"},"spec":{"executable":{"executablePath":"x"`+fields+`}}}`)
	}
	guest := s.as(s.token("guest", `"tenant":"guest","scope":"WRITE"`))
	guest.do("guest.actor.create", `{"metadata":{"name":"own"},"spec":{"template":"own","env":[{"name":"A"}]}}`)
	guest.do("guest.actor.create", `{"metadata":{"name":"mounts","labels":{"m":"1"}},"spec":{"template":"mounts"}}`)
	for _, command := range []string{
		`upgrade {"all":true,"template":"bare"}`,
		`update {"name":"own","updateMask":"template","spec":{"template":"bare"}}`,
		`update {"name":"own","updateMask":"spec.template","spec":{"template":"mounts"}}`,
		`update {"name":"mounts","updateMask":"spec.template","spec":{"template":"own"}}`,
		`update {"name":"mounts","updateMask":"spec.env","spec":{"env":[{"name":"LD_PRELOAD"}]}}`,
		`create {"metadata":{"name":"b"},"spec":{"template":"mounts","env":[{"name":"LD_PRELOAD"}]}}`,
	} {
		verb, body, _ := strings.Cut(command, " ")
		equal(t, command+guest.request("roost.cmd.guest.actor."+verb, body).at("error.code"), command+"PERMISSION_DENIED")
	}
	name := guest.do("guest.actor.upgrade", `{"labelSelector":"m","template":"own"}`).at("operation.metadata.name")
	contains(t, s.awaitRollout(name).at("message"), "only the admin can upgrade it")
}
