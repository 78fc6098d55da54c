package e2e_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestBundlesOperationsSessionsAndSnapshotsHaveAQuota(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	s.succeeds("tenant update acme --max-bundles 1 --max-operations 2 --max-console-sessions 1 --max-snapshots 1")

	first, second := notesFolder(t, 1), notesFolder(t, 2)
	u.run("template create one --sandbox --from " + first + " -- sleep 9")
	u.run("template create same --sandbox --from " + first + " -- sleep 9")
	u.refused("template create two --sandbox --from "+second+" -- sleep 9", "quota bundles: the limit is 1 and the use is 1", "admin")

	oldest := s.get("/v1/tenants/acme/templates/one").at("status.operation")
	for range 3 {
		u.run("template prepare same")
	}
	equal(t, s.statusOf("/v1/operations/"+oldest), http.StatusNotFound)
	equal(t, strings.Count(string(s.get("/v1/operations")), "PREPARE_TEMPLATE"), 2)
	u.run("template describe one")
	u.run("template prepare one")

	s.as(u.token).session()
	refusal := s.as(u.token).api(http.MethodPost, "/v1/console/tickets", "").body.at("error.message")
	contains(t, refusal, "quota consoleSessions: the limit is 1 and the use is 1", "admin")

	s.succeeds("tenant update acme --max-bundles 2")
	u.work("work", "", "a")
	u.addUpTo("a", 1)
	u.run("actor snapshot a")
	u.refused("actor snapshot a", "quota snapshots: the limit is 1 and the use is 1", "admin")
	u.run("actor suspend a")
	equal(t, u.post("a", "/add"), "2")

	// The admin is bound by none of them.
	s.session()
	s.succeeds("-t acme token create another --read")
	s.succeeds("token revoke acme --yes")
	s.succeeds("tenant delete acme --cascade --yes")
	s.succeeds("admin verify")
}

func TestOneTenantsRunsLeaveHalfOfAWorkerToOthers(t *testing.T) {
	s := serveSandboxes(t, "--cpu", "2", "--memory", "512Mi")
	greedy, other := s.user("greedy"), s.user("other")
	const sleeper = `{"executionType":"SANDBOX","executablePath":"sleep","args":["300"]}`
	runs := func(state string) doc { return s.get("/v1/tenants/greedy/executables?state=" + state) }
	s.as(greedy.token).do("greedy.replicaset.create", `{"metadata":{"name":"set"},"spec":{"replicas":2,"template":{"spec":`+sleeper+`}}}`)
	await(t, "a replica to run", func() bool { return len(runs("RUNNING").each("spec")) == 1 })
	contains(t, string(runs("PENDING")), "more than their share, which is half of a worker's --cpu", "admin")

	other.run("run --sandbox -- true")
	other.work("work", "", "a")
	other.addUpTo("a", 1)
	other.run("actor suspend a")

	// The admin's totals replace the share.
	s.succeeds("tenant update greedy --total-cpu 2 --total-memory 512Mi")
	await(t, "both replicas to run", func() bool { return len(runs("RUNNING").each("spec")) == 2 })

	// A tenant's only run may have the whole worker.
	s.succeeds("tenant delete greedy --cascade --yes")
	other.run("run --sandbox --cpu 2 --memory 512Mi -- true")
}
