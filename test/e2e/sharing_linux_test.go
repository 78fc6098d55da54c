package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// uuidServer answers with a value from a pool of random bytes that Node fills when it is first used.
const uuidServer = `const { randomUUID } = require('crypto'); randomUUID();
require('http').createServer((_, reply) => reply.end(randomUUID())).listen(process.env.PORT, process.env.HOST)`

func TestNewActorsShareNoMemory(t *testing.T) {
	node := systemProgram(t, "node")
	s := serveSandboxes(t)
	acme, other := s.user("acme"), s.user("other")
	s.succeed("-t", "acme", "template", "create", "plain", "--sandbox", "--scope", "PUBLISHED", "--", node, "-e", uuidServer)
	s.succeed("-t", "acme", "template", "create", "golden", "--sandbox", "--scope", "PUBLISHED", "--golden", "--", node, "-e", uuidServer)
	first := func(u user, template, actor string) string {
		u.run("actor create " + actor + " --template acme/" + template)
		return u.post(actor, "/")
	}
	seen := map[string]bool{first(acme, "plain", "a"): true}
	s.awaitMetric("roost_prestarts 1")
	seen[first(other, "plain", "b")], seen[first(acme, "plain", "c")] = true, true
	equal(t, other.source("b"), "PRESTARTED")
	equal(t, len(seen), 3)

	// A template may ask for one memory, but only for its own tenant.
	shared := first(acme, "golden", "d")
	equal(t, first(acme, "golden", "e"), shared)
	seen[shared], seen[first(other, "golden", "f")], seen[first(other, "golden", "g")] = true, true, true
	equal(t, len(seen), 6)
}

func TestAPrestartIsAStartThatTheActorCouldHaveMade(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("work", "", "a", "b", "c")
	u.post("a", "/add")
	s.awaitMetric("roost_prestarts 1")
	born := u.post("b", "/born")
	equal(t, u.source("b"), "PRESTARTED")
	u.run("actor suspend b")
	equal(t, u.run("actor logs b"), "started with "+born)
	equal(t, u.post("c", "/born") == born, false)
}

func TestAProgramThatMakesContactGetsNoPrestart(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("named", " -- --read-name", "a", "b")
	equal(t, u.post("a", "/name"), "a")
	s.awaitServerLog(`get no prestarts","object":"template \"acme/named\""`)
	equal(t, u.post("b", "/name"), "b")

	const serve = `; exec python3 -m http.server "$PORT"`
	for name, script := range map[string]string{
		"self":    `python3 -c 'import os, urllib.request as r; r.urlopen(os.environ["ROOST_SELF_URL"])'`,
		"outside": `python3 -c 'import socket; socket.create_connection(("192.0.0.1", 9))'`,
	} {
		s.succeed("-t", "acme", "template", "create", name, "--sandbox", "--allow", "203.0.113.1:9", "--", "sh", "-c", script+serve)
		s.succeeds("-t acme actor create " + name + " --template " + name)
		s.succeeds("-t acme actor resume " + name)
		s.awaitServerLog(`get no prestarts","object":"template \"acme/` + name + `\"","error":"the program asked`)
	}
}

func TestAPrestartNeverRunsOldCode(t *testing.T) {
	s := serveSandboxes(t)
	dir := writeTree(t, map[string]string{"version": "one"})
	must(t, os.Chmod(dir, 0o755))
	s.sandboxed("", shell(boxed("", mount(dir, "/app")), "cp /app/version /tmp/version; exec /guest"), "a", "b", "c")
	equal(t, s.ask("a", "read", "/tmp/version"), "one")
	s.awaitMetric("roost_prestarts 1")
	equal(t, s.ask("b", "read", "/tmp/version")+" "+s.lastStart("b").at("source"), "one PRESTARTED")
	s.awaitMetric("roost_prestarts 1")
	must(t, os.WriteFile(filepath.Join(dir, "version"), []byte("two"), 0o600))
	equal(t, s.ask("c", "read", "/tmp/version"), "two")
}

func TestACopyLearnsThatItIsOne(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("work", "", "a")
	u.post("a", "/watch")
	u.run("actor suspend a")
	u.run("actor resume a")
	u.run("actor fork a b")
	u.run("actor resume b")
	uid := s.get("/v1/tenants/acme/actors/b").at("metadata.uid")
	await(t, "the fork to notice", func() bool { return strings.Contains(u.run("actor logs b"), "a copy, as "+uid) })
	equal(t, strings.Contains(u.run("actor logs a"), "a copy"), false)
}

// systemProgram finds one in the directories that a sandbox sees of its worker.
func systemProgram(t *testing.T, name string) string {
	t.Helper()
	path := "/usr/bin/" + name
	_, err := os.Stat(path)
	if err != nil && !harness.SandboxesRequired() {
		t.Skip(err)
	}
	must(t, err)
	return path
}
