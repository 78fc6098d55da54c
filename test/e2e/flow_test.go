package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

func TestTheMainJob(t *testing.T) {
	s := serve(t)
	changes, err := s.conn.SubscribeSync("roost.changes.acme.actor.a1")
	must(t, err)

	tenant := s.do("_.tenant.create", `{"metadata":{"name":"acme"},"wait":"30s"}`)
	equal(t, tenant.at("tenant.status.state"), "READY")
	operation := s.get("/v1/operations/" + tenant.at("tenant.status.operation"))
	equal(t, operation.at("status.state"), "SUCCEEDED")
	equal(t, len(s.files(operation.at("status.handle"))), 1)

	s.do("acme.template.create", fmt.Sprintf(`{"metadata":{"name":"counter"},"spec":{"access":"PUBLIC","executable":{"executablePath":%q}}}`, program("roost-counter")))
	created := s.do("acme.actor.create", createBody("a1", "counter"))
	equal(t, created.at("actor.status.state")+" "+created.at("actor.metadata.version"), "SUSPENDED 1")

	count := func() response { return s.fetch(http.MethodPost, s.RouterURL, "", "Host", "a1.acme.localhost:7080") }
	equal(t, count(), ok("1"))
	equal(t, count(), ok("2"))
	running := s.do("acme.actor.resume", `{"name":"a1","wait":"30s"}`)
	equal(t, running.at("resumed")+" "+running.at("actor.status.worker"), "false local")

	suspended := s.do("acme.actor.suspend", `{"name":"a1","wait":"30s"}`)
	equal(t, suspended.at("actor.status.state")+" "+suspended.at("actor.status.worker"), "SUSPENDED ")
	snapshot := s.request("roost.query.acme.snapshot.get", `{"name":"`+suspended.at("actor.status.latestSnapshot")+`"}`)
	equal(t, snapshot.at("spec.actorUid"), created.at("actor.metadata.uid"))
	// Only the snapshot is left, so the count can come from nowhere else.
	await(t, "the worker to let go", func() bool { return len(s.files("worker/actors/*")) == 0 })
	equal(t, count(), ok("3"))

	history := s.get("/v1/tenants/acme/actors/a1/history")
	const woken = "ActorResumeRequested ActorPlaced ActorStarted"
	equal(t, strings.Join(history.each("type"), " "), "ActorCreated "+woken+" ActorSuspendRequested ActorSuspendStarted ActorSuspended "+woken)
	for i, position := range history.each("position") {
		message, err := changes.NextMsg(harness.Timeout)
		must(t, err)
		change := doc(message.Data)
		equal(t, change.at("position"), position)
		equal(t, change.number("object.metadata.version"), i+1)
		equal(t, change.at("event"), history.each("event")[i])
	}

	// Then it all goes, leaving nothing on disk.
	equal(t, s.request("roost.cmd.acme.actor.delete", `{"name":"a1"}`).at("error.code"), "FAILED_PRECONDITION")
	equal(t, s.request("roost.cmd.acme.template.delete", `{"name":"counter"}`).at("error.code"), "FAILED_PRECONDITION")
	s.do("acme.actor.delete", `{"name":"a1","force":true,"wait":"30s"}`)
	equal(t, count().status, http.StatusNotFound)
	equal(t, len(s.files("worker/actors/*")), 0)
	await(t, "the snapshot to go", func() bool { return s.get("/v1/snapshots").at("items") == "[]" })
	equal(t, len(s.files("snapshots/*/*")), 0)
	s.do("acme.template.delete", `{"name":"counter"}`)
	s.do("_.tenant.delete", `{"name":"acme","wait":"30s"}`)
	equal(t, len(s.files(operation.at("status.handle"))), 0)
	equal(t, s.get("/v1/tenants/acme/actors/a1/history").at("items.11.deleted"), "true")
}

func TestAnOperationRetriesAndOutlivesACrash(t *testing.T) {
	s := serve(t)
	store := filepath.Join(s.DataDir, "snapshots")
	must(t, os.Rename(store, store+".away"))
	must(t, os.WriteFile(store, nil, 0o600))
	pending := s.request("roost.cmd._.tenant.create", `{"metadata":{"name":"acme"},"wait":"10ms"}`)
	equal(t, pending.at("error.code")+" "+pending.at("tenant.status.state"), "DEADLINE_EXCEEDED PROVISIONING")
	operation := "/v1/operations/" + pending.at("tenant.status.operation")
	await(t, "a second attempt", func() bool { return s.get(operation).number("status.attempts") >= 2 })
	contains(t, s.get(operation).at("status.message"), "not a directory")

	s.Kill()
	must(t, os.Remove(store))
	s.start()
	await(t, "the tenant", func() bool { return s.get("/v1/tenants/acme").at("status.state") == "READY" })
}

func TestAnOperationEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--operation-timeout", "50ms")
	store := filepath.Join(s.DataDir, "snapshots")
	must(t, os.MkdirAll(s.DataDir, 0o700))
	must(t, os.WriteFile(store, nil, 0o600))
	contains(t, fmt.Sprint(s.Start(t.Context())), "provision the default tenant", "not a directory")

	must(t, os.Remove(store))
	s.start()
	equal(t, s.get("/v1/tenants/default").at("status.state"), "READY")
	equal(t, len(s.get("/v1/operations?state=FAILED").each("status")), 1)
}
