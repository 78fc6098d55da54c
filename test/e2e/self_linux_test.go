package e2e_test

import (
	"testing"
)

const inSandbox = `"executionType":"SANDBOX",`

func TestAnUntrustedSandboxHasItsSelfAPIOnEveryWorker(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w1", "--runsc", runsc(t))
	s.tenant("acme", "")
	s.as(s.token("acme", `"scope":"WRITE","tenant":"acme"`)).selfActors("acme", selfProgram(t, inSandbox))
	a := selfCaller{s, "acme", "a"}
	equal(t, a.ok("POST", "/count", "").pick("ram", "atStart"), "1 200")
	checkSelfAPI(t, s, "acme")

	// The hold that it still has wakes it elsewhere, with the memory and the environment that it had.
	s.worker("w2", "--runsc", runsc(t))
	s.succeeds("worker drain w1")
	await(t, "a to run on w2", func() bool { return a.status().pick("state", "worker") == "RUNNING w2" })
	equal(t, a.ok("POST", "/count", "").at("ram"), "2")
	equal(t, a.ok("GET", "/self/", "").pick("name", "worker"), "a w2")
	equal(t, a.ok("GET", "/self/call/friend-1/", "").at("callers"), "acme/a")
}

func TestASandboxIsSavedWithItsMemoryAndGoesOn(t *testing.T) {
	s := serveSandboxes(t, "--max-paused", "0")
	s.sandboxed(`"resources":{"limits":{"memory":"256Mi"}},`, selfProgram(t, inSandbox+`"sandbox":{"outbound":{"internet":true}},`), "a")
	a := selfCaller{s, "default", "a"}
	equal(t, a.ok("GET", "/self/", "").at("name"), "a") // also past the rule for outbound connections
	checkSnapshotInService(t, s)
	s.reach("revert", "a")
	equal(t, a.ok("POST", "/count", "").pick("ram", "disk"), "2 2")

	s.reach("pause", "a") // and so it is written to the worker's disk
	await(t, "its checkpoint", func() bool { return len(s.files("worker/actors/*/checkpoint/seal.json")) > 0 })
	equal(t, s.reach("snapshot", "a").at("state"), "PAUSED")
	equal(t, a.ok("POST", "/count", "").pick("ram", "disk"), "3 3")
	s.reach("revert", "a")
	equal(t, a.ok("GET", "/", "").pick("ram", "disk"), "2 2")
}

func TestAGoldenSnapshotHoldsNoIdentityToken(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed(golden, selfProgram(t, inSandbox), "a")
	equal(t, selfCaller{s, "default", "a"}.ok("POST", "/count", "").at("atStart"), "400")
}
