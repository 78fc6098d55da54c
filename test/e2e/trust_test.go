package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

func TestUntrustedTenantStaysInSandboxes(t *testing.T) {
	s := serve(t, "--runsc", "/nonexistent/runsc")
	process := spec("", program("guest"))
	s.actorOf("given", `"scope":"PUBLISHED",`, process)
	equal(t, s.route("given", "/count"), ok("1"))
	snapshot := s.reach("suspend", "given").at("latestSnapshot")
	s.do("default.tag.create", `{"metadata":{"name":"given"},"spec":{"snapshot":"`+snapshot+`","scope":"TENANT"}}`)
	s.do("default.replicaset.create", `{"metadata":{"name":"given"},"spec":{"replicas":0,"template":{"spec":`+process+`}}}`)
	s.do("default.pool.create", `{"metadata":{"name":"given"},"spec":{"janitor":{"executable":`+spec("", "true")+`}}}`)
	s.execute("given", spec("", "true"))
	holder := s.as(s.token("t", `"scope":"WRITE","tenant":"default"`))

	count := 0
	named := func(rest string) string {
		count++
		return fmt.Sprintf(`{"metadata":{"name":"n%d"},%s}`, count, rest)
	}
	run := func(more string) string { return named(`"spec":` + spec(`"executionType":"SANDBOX",`+more, "true")) }
	routes := [][2]string{
		{"executable.create", named(`"spec":` + spec("", "true"))},
		{"executable.create", named(`"spec":` + spec(`"executionType":"IDE",`, "true"))},
		{"executable.create", run(`"fallbackExecutionTypes":["PROCESS"],`)},
		{"executable.create", run(`"envFiles":["/a"],`)},
		{"executable.create", run(probes(`{"name":"p","executableProbe":{"executableTemplate":{"executablePath":"x","envFiles":["/a"]}}}`))},
		{"executable.create", run(`"sandbox":{"mounts":[{"hostPath":"/a"}]},`)},
		{"executable.create", run(`"sandbox":{"rootDirectory":"/a"},`)},
		{"executable.create", run(`"sandbox":{"image":"tar:/a"},`)},
		{"executable.create", run(`"sandbox":{"image":"oci:/a"},`)},
		{"executable.create", run(`"sandbox":{"outbound":{"allow":["10.9.0.0/24"]}},`)},
		{"executable.create", run(`"terminal":{"udsPath":"/a"},`)},
		{"executable.create", run(`"ports":[{"name":"p","port":8000}],`)},
		{"executable.create", `{"metadata":{"name":"dcp","annotations":{"service-producer":"[]"}},"spec":` + spec(`"executionType":"SANDBOX",`, "true") + `}`},
		{"executable.update", `{"metadata":{"name":"given","labels":{"a":"b"}}}`},
		{"replicaset.create", named(`"spec":{"replicas":0,"template":{"spec":` + process + `}}`)},
		{"replicaset.scale", `{"name":"given","replicas":0}`},
		{"template.create", named(`"spec":{"executable":` + process + `}`)},
		{"actor.create", createBody("new", "given")},
		{"actor.fork", `{"name":"fork","from":"given"}`},
		{"actor.update", `{"name":"given","updateMask":"metadata.annotations","metadata":{"annotations":{"a":"b"}}}`},
		{"tag.create", named(`"spec":{"snapshot":"` + snapshot + `","scope":"TENANT"}`)},
		{"pool.create", named(`"spec":{"janitor":{"executable":` + spec("", "true") + `}}`)},
		{"pool.create", named(`"spec":{"actors":{"tag":{"name":"given"},"warm":1}}`)},
		{"item.create", named(`"spec":{"pool":"given"}`)},
		{"pool.update", `{"name":"given","spec":{}}`},
	}
	for _, route := range routes {
		if reply := holder.request("roost.cmd.default."+route[0], route[1]); reply.at("error.code") != "PERMISSION_DENIED" || !strings.Contains(string(reply), "is not trusted") {
			t.Errorf("%s: %s", route, reply)
		}
	}
	holder.do("default.executable.create", run(`"sandbox":{"outbound":{"internet":true}},"terminal":{},`))
	holder.do("default.template.create", named(`"spec":{"executable":`+spec(`"executionType":"SANDBOX",`, "true")+`}`))
	holder.reach("resume", "given")
	holder.reach("suspend", "given")

	s.tenant("other", "")
	foreign := s.as(s.token("other", `"scope":"WRITE","tenant":"other"`))
	equal(t, foreign.request("roost.cmd.other.actor.create", createBody("a", "default/given")).at("error.code"), "PERMISSION_DENIED")

	s.do("_.tenant.update", `{"name":"default","updateMask":"spec.trusted","spec":{"trusted":true}}`)
	for _, route := range routes {
		holder.do("default."+route[0], route[1])
	}
}

func TestWorkerTokenOpensOnlyItsOwnWork(t *testing.T) {
	s := serveWorkers(t)
	own := s.as(s.token("w1", `"scope":"WORKER","names":["w1"]`))
	impostor := own.newWorker("w2")
	contains(t, fmt.Sprint(impostor.Start(t.Context())), `may not work as worker "w2"`)
	w1 := own.worker("w1")
	s.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"hunter2"}}`)
	secretive := spec(`"env":[{"name":"KEY","secret":"key"}],`, program("guest"))
	s.actorOf("a", "", secretive)
	s.execute("job", spec(`"env":[{"name":"KEY","secret":"key"}],`, "sleep", "600"))
	contains(t, string(s.route("a", "/").body), "KEY=hunter2")
	snapshot := s.reach("suspend", "a").at("latestSnapshot")
	status, uid := s.reach("resume", "a"), s.get("/v1/tenants/default/actors/a").at("metadata.uid")

	other := s.as(s.token("w3", `"scope":"WORKER","names":["w3"]`))
	const link = "/v1/link/w3/"
	crash, err := proto.Marshal(&v1.ReportActorRequest{
		Name: "a", Uid: uid, Attempt: uint64(status.number("attempt")), Outcome: &v1.ReportActorRequest_Crashed{Crashed: &v1.ActorCrashed{Message: "forged"}},
	})
	must(t, err)
	contains(t, other.api(http.MethodPost, link+"actors/default/report", string(crash)).body.at("error.message"), `not the work of worker "w3"`)
	equal(t, s.status("a").at("state"), "RUNNING")
	equal(t, other.api(http.MethodGet, link+"snapshots/default/"+snapshot, "").status, http.StatusForbidden)
	for _, path := range []string{"actors/default/a/" + uid, "executables/default/job", "executables/default/job/" + s.get("/v1/tenants/default/executables/job").at("metadata.uid")} {
		reply := other.api(http.MethodGet, link+path, "")
		if text := string(reply.body); reply.status != http.StatusOK || strings.Contains(text, "hunter2") || strings.Contains(text, "KEY") {
			t.Errorf("%s: %+v", path, reply)
		}
	}
	// No token opens a worker's ingress: only the key that it gave the server does.
	for _, token := range []string{s.Token, own.Token} {
		reply := s.fetch(http.MethodPost, "http://"+w1.Addr+"/count", "", "Roost-Ingress-Call", "IAE=", "Roost-Ingress-Key", token, "Authorization", "Bearer "+token)
		equal(t, reply.status == http.StatusOK, false)
	}
	equal(t, s.fetch(http.MethodPost, "http://"+w1.Addr+"/count", "", "Roost-Ingress-Call", "IAE=", "Roost-Ingress-Key", "").status == http.StatusOK, false)

	s.do("_.token.revoke", `{"name":"w1"}`)
	await(t, "the worker to end", func() bool { return !w1.Running() })
	contains(t, w1.Log(), "the server refuses this worker")
}

func TestCommandRateQuota(t *testing.T) {
	s := serve(t)
	s.tenant("slow", `"quotas":{"commandsPerSecond":2}`)
	first, second := s.as(s.token("first", `"scope":"WRITE","tenant":"slow"`)), s.as(s.token("second", `"scope":"WRITE","tenant":"slow"`))
	send := func(holder *server) doc { return holder.request("roost.cmd.slow.actor.suspend", `{"name":"nobody"}`) }
	equal(t, send(first).at("error.code"), "NOT_FOUND")
	var refusal doc
	await(t, "a refusal", func() bool {
		refusal = send(second)
		return refusal.at("error.code") == "RESOURCE_EXHAUSTED"
	})
	contains(t, refusal.at("error.message"), "2 of its quota of 2 commands a second")
	equal(t, send(s).at("error.code"), "NOT_FOUND")
	await(t, "the quota to allow more", func() bool { return send(first).at("error.code") == "NOT_FOUND" })
}

func TestFloodOfOneTenantLeavesRoomForAnother(t *testing.T) {
	s := serve(t, "--queue-length", "64")
	s.tenant("loud", "")
	s.tenant("quiet", "")
	s.do("loud.pool.create", `{"metadata":{"name":"p"},"spec":{}}`)
	loud, quiet := s.as(s.token("loud", `"scope":"WRITE","tenant":"loud"`)), s.as(s.token("quiet", `"scope":"WRITE","tenant":"quiet"`))
	const floodClients, mostEach = 128, 2000
	var (
		flood         sync.WaitGroup
		refused, over atomic.Bool
	)
	for client := range floodClients {
		flood.Go(func() {
			for i := 0; i < mostEach && !over.Load(); i++ {
				reply, err := loud.conn.Request("roost.cmd.loud.item.create", fmt.Appendf(nil, `{"metadata":{"name":"i%d-%d"},"spec":{"pool":"p"}}`, client, i), harness.Timeout)
				if err == nil && strings.Contains(string(reply.Data), "has its share") {
					refused.Store(true)
				}
			}
		})
	}
	defer flood.Wait()
	defer over.Store(true)
	await(t, "the flood to be refused", refused.Load)
	for i := range 50 {
		quiet.do("quiet.secret.create", fmt.Sprintf(`{"metadata":{"name":"s%d"},"spec":{"value":"x"}}`, i))
	}
}
