package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func limitsOfStatus(status doc) string {
	return status.pick("limits.cpu", "limits.memory", "limits.disk")
}

func TestTheAdminSetsATenantsLimits(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("work", "", "old", "new", "third")
	u.post("old", "/grow?mib=160")
	equal(t, limitsOfStatus(u.status("old")), "2 2Gi 10Gi")
	u.run("actor suspend old")
	await(t, "its memory to be cached", func() bool { return len(s.files("worker/cache/*")) == 1 })

	// A lower default holds for new programs. Saved memory keeps what it had.
	s.succeeds("tenant update acme --default-memory 128Mi")
	s.succeeds("tenant update acme --default-cpu 1")
	u.route("new", "/grow?mib=160")
	contains(t, u.await("new", "state", "CRASHED").pick("crashCause", "message"), "MEMORY_LIMIT", "memory limit of 128Mi")
	u.addUpTo("old", 1)
	equal(t, limitsOfStatus(u.status("old")), "2 2Gi 10Gi")
	u.run("actor restart old")
	equal(t, limitsOfStatus(u.status("old"))+u.status("old").at("dataLoss"), "1 128Mi 10Gi")
	killed := u.try("run", "--sandbox", "--", "python3", "-c", "b'x' * (160 << 20)")
	equal(t, killed.code, 137)
	contains(t, killed.err, "memory limit of 128Mi")

	s.refuses("tenant update acme --max-memory 64Mi", "spec.defaultLimits.memory", "over the maximum of 64Mi")
	s.refuses("tenant update acme --total-memory lots", "spec.quotas.memory")
	s.succeeds("tenant update acme --max-memory 256Mi --total-memory 200Mi")
	u.refused("template create big --sandbox --memory 1Gi -- sleep 9", "RESOURCE_EXHAUSTED", "limit of 1Gi is over maxLimits.memory", "256Mi", "admin")
	u.refused("actor resume third --wait 0", "quota memory: the limit is 200Mi and the use is 128Mi", "admin")
	contains(t, u.try("run", "--sandbox", "--", "true").err, "quota memory: the limit is 200Mi and the use is 128Mi")
	// A request has the tenant's idle actor make room.
	u.addUpTo("third", 1)
	equal(t, s.tenantStatus("acme").at("usage.memoryBytes"), fmt.Sprint(128<<20))

	for _, name := range []string{"old", "new", "third"} {
		u.run("actor delete --force --yes " + name)
	}
	await(t, "the cache to be empty", func() bool { return len(s.files("worker/cache/*")) == 0 })
}

func TestAWorkerCountsDefaultLimitsAgainstItsCapacity(t *testing.T) {
	s := serveSandboxes(t, "--memory", "512Mi")
	u := s.user("acme")
	u.work("work", "", "a", "b", "held")
	u.run("actor hold held --for 1h")
	u.addUpTo("a", 1)
	equal(t, limitsOfStatus(u.status("a")), "2 256Mi 10Gi")
	u.refused("actor resume b --wait 0", "enough capacity")

	s.do("acme.executable.create", `{"metadata":{"name":"run"},"spec":{"executionType":"SANDBOX","executablePath":"sleep","args":["300"]}}`)
	run := func() doc { return doc(s.get("/v1/tenants/acme/executables/run").at("status")) }
	contains(t, run().pick("state", "message"), "PENDING", "capacity left for its limits (cpu 2, memory 256Mi)")
	u.run("actor suspend a")
	await(t, "the run to start", func() bool { return run().at("state") == "RUNNING" })
	u.refused("actor resume a --wait 0", "enough capacity")
	u.run("executable delete run --force --yes")
	equal(t, u.post("a", "/add"), "2")
}

func TestAutomaticSnapshotsGiveWayToTheQuota(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme --max-snapshot-bytes 3500000")
	s.do("acme.template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+
		spec("", "sh", "-c", `head -c 1000000 /dev/urandom >noise; exec "$0"`, program("guest"))+`}}`)
	sleep := func(actor string, times int) {
		for range times {
			s.succeeds("actor resume -t acme " + actor)
			s.succeeds("actor suspend -t acme " + actor)
		}
	}
	status := func(actor string) doc { return doc(s.get("/v1/tenants/acme/actors/" + actor).at("status")) }
	kept := func(actor string) int { return strings.Count(status(actor).at("snapshots"), ",") + 1 }
	for _, name := range []string{"a", "b", "c"} {
		s.do("acme.actor.create", createBody(name, "t"))
	}
	sleep("a", 1)
	s.succeeds("actor snapshot a -t acme")
	pinned := status("a").at("latestSnapshot")
	sleep("a", 4)
	equal(t, kept("a"), 3)
	sleep("b", 3)
	equal(t, fmt.Sprint(kept("a"), kept("b")), "2 1")
	contains(t, status("a").at("snapshots"), pinned)

	// What is left is pinned, or the latest.
	sleep("c", 1)
	s.refuses("actor resume b -t acme", "quota snapshotBytes: the limit is 3500000", "delete snapshots", "admin")
	s.succeeds("snapshot delete -t acme --yes " + pinned)
	sleep("b", 1)
	s.succeeds("admin verify")
}

func TestEachKindAndLogsHaveAQuota(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme --max-templates 1 --max-secrets 1 --max-pools 1 --max-replica-sets 1 --max-applications 1 --max-tags 1 --max-image-bytes 1Gi")
	equal(t, s.get("/v1/tenants/acme").at("spec.quotas.imageBytes"), "1Gi")
	guest := spec("", program("guest"))
	create := func(kind, name, spec string) string {
		return s.request("roost.cmd.acme."+kind+".create", `{"metadata":{"name":"`+name+`"},"spec":`+spec+`}`).pick("error.code", "error.message")
	}
	onlyOne := func(kind, quota, spec string) {
		t.Helper()
		equal(t, create(kind, "one", spec), " ")
		contains(t, create(kind, "two", spec), "RESOURCE_EXHAUSTED", "quota "+quota+": the limit is 1 and the use is 1", "admin")
	}
	onlyOne("template", "templates", `{"executable":`+guest+`}`)
	onlyOne("secret", "secrets", `{"value":"x"}`)
	onlyOne("pool", "pools", `{}`)
	onlyOne("replicaset", "replicaSets", `{"replicas":0,"template":{"spec":`+guest+`}}`)
	s.do("acme.actor.create", createBody("a", "one"))
	onlyOne("application", "applications", `{"components":[{"name":"a","kind":"actor"}]}`)
	s.succeeds("actor resume a -t acme")
	s.succeeds("actor suspend a -t acme")
	onlyOne("tag", "tags", `{"scope":"TENANT","snapshot":"`+s.get("/v1/tenants/acme/actors/a").at("status.latestSnapshot")+`"}`)

	s.succeeds("tenant update acme --max-log-bytes 100000 --max-kept-executables 2")
	s.succeeds("run -t acme --name loud -- head -c 200000 /dev/zero")
	contains(t, create("executable", "x", guest), "quota logBytes: the limit is 100000 and the use is 2")
	s.succeeds("executable delete loud -t acme --yes")
	s.succeeds("run -t acme -- true")
	s.succeeds("run -t acme -- true")
	contains(t, create("executable", "x", guest), "quota keptExecutables: the limit is 2 and the use is 2")
}

func TestMetricsDoNotGrowWithObjects(t *testing.T) {
	s := serve(t)
	lines := func(from, to int) int {
		for i := from; i < to; i++ {
			name := fmt.Sprint("n", i)
			s.do("default.pool.create", `{"metadata":{"name":"`+name+`"},"spec":{}}`)
			s.actor(name, "", "true")
			s.do("default.actor.delete", `{"name":"`+name+`"}`)
		}
		s.awaitMetric(fmt.Sprintf(`roost_actor_operation_duration_seconds_count{code="OK",operation="delete",source="",template="_other"} %d`, to-16))
		text := string(s.api(http.MethodGet, "/metrics", "").body)
		return strings.Count(text, "\nroost_pool_") + strings.Count(text, "\nroost_actor_")
	}
	equal(t, lines(0, 55), lines(55, 65))
	s.awaitMetric(`roost_pool_warning{pool="_other",tenant="_other"} 0`)
}

func TestAnActorOfAFailedTemplateIsRefused(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	s.succeeds("worker drain local")
	u.run("template create bad --sandbox --golden --wait 0 -- sh -c", "exit 3")
	u.run("actor create early --template bad")
	s.succeeds("worker resume local")
	await(t, "the template to fail", func() bool { return s.get("/v1/tenants/acme/templates/bad").at("status.state") == "FAILED" })
	u.refused("actor create late --template bad", "FAILED_PRECONDITION", `template "acme/bad" is FAILED`, "exited with code 3")
	equal(t, u.route("early", "/").body.at("error.code"), "FAILED_PRECONDITION")
	u.refused("actor resume early", "is FAILED")
	equal(t, u.status("early").at("state"), "SUSPENDED")
}
