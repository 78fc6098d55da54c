package e2e_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// succeeds runs a command line that has no quoted spaces, and returns what it prints.
func (s *server) succeeds(line string) string {
	s.t.Helper()
	result := s.cli(strings.Fields(line)...)
	if result.code != 0 {
		s.t.Fatalf("roost %s: %+v", line, result)
	}
	return result.out
}

// refuses runs a command line that must fail, with these words.
func (s *server) refuses(line string, words ...string) {
	s.t.Helper()
	result := s.cli(strings.Fields(line)...)
	if result.code != 1 {
		s.t.Fatalf("roost %s: %+v", line, result)
	}
	contains(s.t, result.err, words...)
}

// provision creates a tenant, and returns the reply once it has settled.
func (s *server) provision(name, spec string) doc {
	s.t.Helper()
	return s.request("roost.cmd._.tenant.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{%s},"wait":"80s"}`, name, spec))
}

func (s *server) tenantStatus(name string) doc {
	s.t.Helper()
	return doc(s.get("/v1/tenants/" + name).at("status"))
}

func (s *server) awaitTenant(name, path, part string) (status doc) {
	s.t.Helper()
	await(s.t, name+" to have "+part, func() bool {
		status = s.tenantStatus(name)
		return strings.Contains(status.at(path), part)
	})
	return status
}

// counters gives a tenant actors that count the requests to them, and print a mark.
func (s *server) counters(tenant string, actors ...string) {
	s.t.Helper()
	s.do(tenant+".template.create", `{"metadata":{"name":"t"},"spec":{"access":"PUBLIC","executable":`+
		shell("", `echo printed-$((6*7)); exec "`+program("guest")+`"`)+`}}`)
	for _, name := range actors {
		s.do(tenant+".actor.create", createBody(name, "t"))
	}
}

func (s *server) countIn(tenant, actor string) response {
	return s.fetch(http.MethodPost, s.RouterURL+"/count", "", "Roost-Actor", tenant+"/"+actor)
}

// filesWith returns the files under the data directory that hold a text.
func (s *server) filesWith(text string) []string { return filesUnder(s.DataDir, text) }

func filesUnder(dir, text string) (found []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				found = append(found, path)
			}
		}
		return nil
	})
	return found
}

func TestARefusedTenantCommandChangesNothing(t *testing.T) {
	s := serve(t)
	contains(t, s.provision("x", `"provisioner":"lokal"`).at("error.message"), `did you mean "local"?`)
	s.refuses("tenant create x --units ssd", "a kind and a count")
	s.refuses("tenant pause default", "spec.pause")
	equal(t, len(s.get("/v1/tenants").each("metadata")), 1)
}

func TestGuestsWaitForTheirHostAndKeepIt(t *testing.T) {
	s := serve(t)
	s.refuses("tenant create guest --host typo --wait 1ms", "DEADLINE_EXCEEDED", `PENDING (waiting for its host: tenant "typo" does not exist)`)
	equal(t, s.tenantStatus("guest").pick("conditions.0.type", "conditions.0.status", "conditions.0.reason", "conditions.0.observedGeneration"), "Provisioned UNKNOWN WaitingForHost 1")
	s.succeeds("tenant update guest --host big --wait 0")
	s.succeeds("tenant create misled --host plain --wait 0")
	s.Kill()
	s.start()
	s.succeeds("tenant create plain")
	contains(t, s.awaitTenant("misled", "state", "FAILED").at("message"), "spec.serverlessResources.sharedTenant", "only a shared tenant")
	s.succeeds("tenant create big --shared --units ssd=1")
	equal(t, s.awaitTenant("guest", "state", "READY").pick("conditions.1.type", "conditions.1.status", "conditions.1.observedGeneration"), "Ready TRUE 2")

	s.refuses("tenant delete -y big --cascade", "is the host of 1 tenant")
	s.refuses("tenant update big --shared=false", "spec.resources: the kind is SHARED")
	s.succeeds("tenant delete -y guest")
	s.succeeds("tenant delete -y big")
}

func TestApplyChangesATenant(t *testing.T) {
	s := serve(t)
	apply := func(spec string) string {
		return s.succeeds("apply -f " + writeFile(t, "tenant.yaml", "kind: Tenant\nmetadata: {name: acme}\nspec: {"+spec+"}\n"))
	}
	apply("")
	contains(t, apply("trusted: true, quotas: {commandsPerSecond: 5, snapshotBytes: 1000}"), "updated")
	s.succeeds("tenant update acme --max-actors 3")
	equal(t, s.get("/v1/tenants/acme").pick("spec.trusted", "spec.quotas.commandsPerSecond", "spec.quotas.actors"), "true 5 3")
	equal(t, len(s.get("/v1/operations").each("spec")), 2)

	const units = "resources: {storageUnits: [{unitKind: ssd, count: 1}, {unitKind: ssd, count: 2}]}"
	apply(units)
	equal(t, s.tenantStatus("acme").pick("applied.storageUnits.0.count", "applied.snapshotBytes"), fmt.Sprint("3 ", 3<<30))
	equal(t, s.get("/v1/tenants/acme").pick("spec.trusted", "spec.quotas"), " ")
	contains(t, apply(units), "unchanged")
	s.succeeds("apply -f " + writeFile(t, "two.yaml", "{kind: Tenant, metadata: {name: g}, spec: {serverlessResources: {sharedTenant: h}}}\n---\n{kind: Tenant, metadata: {name: h}, spec: {sharedResources: {}}}"))
}

func TestAPausedTenantStaysAsleep(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme")
	s.counters("acme", "a", "b")
	equal(t, s.countIn("acme", "a"), ok("1"))
	equal(t, s.countIn("acme", "b"), ok("1"))
	s.succeeds("actor pause b -t acme")
	equal(t, s.succeeds("tenant pause acme"), "tenant \"acme\" is PAUSED\n")
	s.Kill()
	s.start()
	equal(t, s.countIn("acme", "a").body.at("error.code"), "FAILED_PRECONDITION")
	s.refuses("actor resume b -t acme", "is PAUSED; resume the tenant first")
	equal(t, strings.Join(s.get("/v1/tenants/acme/actors").each("status.state"), " "), "SUSPENDED SUSPENDED")
	s.succeeds("tenant resume acme")
	equal(t, s.countIn("acme", "a"), ok("2"))
	equal(t, s.countIn("acme", "b"), ok("2"))
}

func TestACascadeErasesAllAndOutlivesACrash(t *testing.T) {
	s := serve(t)
	s.counters("default", "bystander")
	s.succeeds("tenant create acme")
	s.counters("acme", "asleep", "awake")
	equal(t, s.countIn("acme", "asleep"), ok("1"))
	s.succeeds("actor suspend asleep -t acme")
	s.succeeds("tag create v1 --actor asleep -t acme")
	equal(t, s.countIn("acme", "awake"), ok("1"))
	const clones = 1100 // more than one pass takes
	for i := range clones {
		must(t, s.conn.Publish("roost.cmd.acme.actor.create", fmt.Appendf(nil, `{"metadata":{"name":"c%d"},"spec":{"template":"t","sourceTag":{"name":"v1"}}}`, i)))
		if i%100 == 99 {
			s.awaitTenant("acme", "usage.actors", fmt.Sprint(i+3))
		}
	}
	sleeper := shell("", "echo printed-$((6*7)); exec sleep 300")
	pid := doc(s.do("acme.executable.create", `{"metadata":{"name":"job"},"wait":"80s","spec":`+sleeper+`}`).at("executable.status.pid"))
	s.do("acme.replicaset.create", `{"metadata":{"name":"set"},"wait":"80s","spec":{"replicas":2,"template":{"spec":`+sleeper+`}}}`)
	s.do("acme.pool.create", `{"metadata":{"name":"p"},"spec":{"minCount":2,"maxCount":4}}`)
	s.do("acme.item.create", `{"metadata":{"name":"i"},"spec":{"pool":"p","initialPhase":"free"}}`)
	s.do("acme.secret.create", `{"metadata":{"name":"s"},"spec":{"value":"v"}}`)
	s.do("acme.pool.acquire", `{"name":"p","owner":"me"}`)
	await(t, "the programs' logs", func() bool { return len(s.filesWith("printed-42")) >= 4 })

	s.refuses("tenant delete -y acme", "1 pool, 1 replicaset", "3 executables, 1102 actors, 1 tag, 1 template, 1 secret, 1 snapshot", "cascade")
	operation := s.do("_.tenant.delete", `{"name":"acme","cascade":true}`).at("tenant.status.operation")
	await(t, "a first step", func() bool { return len(s.get("/v1/tenants/acme/items").each("spec")) == 0 })
	s.Kill()
	s.start()
	s.succeeds("operation wait " + operation)

	for _, kind := range []string{"replicasets", "pools", "items", "executables", "tags", "secrets"} {
		equal(t, s.get("/v1/"+kind).at("items"), "[]")
	}
	equal(t, strings.Join(s.get("/v1/actors").each("metadata.name"), " "), "bystander")
	equal(t, len(s.files("snapshots/*")), 1)
	equal(t, alive(pid), false)
	await(t, "the logs to be erased", func() bool { return len(s.filesWith("printed-42")) == 0 })
	s.succeeds("tenant create acme")
	equal(t, s.tenantStatus("acme").pick("usage.actors", "usage.snapshotBytes"), "0 0")
}

func TestACascadeErasesLogsOnOtherWorkers(t *testing.T) {
	s := serveWorkers(t)
	s.succeeds("tenant create acme")
	s.counters("acme", "a", "b")
	sleeper := shell("", "echo printed-$((6*7)); exec sleep 300")
	use := func(w *worker, actor string) {
		equal(t, s.countIn("acme", actor), ok("1"))
		s.do("acme.executable.create", `{"metadata":{"name":"`+actor+`"},"wait":"80s","spec":`+sleeper+`}`)
		await(t, "two logs", func() bool { return len(filesUnder(w.DataDir, "printed-42")) == 2 })
		s.succeeds("actor suspend -t acme " + actor)
	}
	away := s.worker("away")
	use(away, "a")
	must(t, away.Stop())
	there := s.worker("there")
	use(there, "b")

	s.succeeds("tenant delete -y acme --cascade")
	away.start()
	for _, w := range []*worker{there, away} {
		await(t, w.Name+" to erase them", func() bool { return len(filesUnder(w.DataDir, "printed-42")) == 0 })
	}
}

func TestTheBoskosTenantStopsNoRestart(t *testing.T) {
	r := serveRanch(t, "resources:\n- {type: project, names: [p1]}\n", "--boskos-tenant", "bk")
	r.refuses("tenant delete -y bk --cascade", "--boskos-tenant")
	r.succeeds("tenant pause bk")
	r.stop()
	r.configure("resources:\n- {type: project, names: [p1, p2]}\n")
	r.start()
	equal(t, r.get("/v1/tenants/bk/pools/project").at("status.phases"), `{"free":2}`)
}

func TestAPausedTenantChangesSecretsAndStartsNoClone(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme")
	s.counters("acme", "seed")
	equal(t, s.countIn("acme", "seed"), ok("1"))
	s.do("acme.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"leaked"}}`)
	for _, line := range []string{"actor suspend seed", "tag create v1 --actor seed", "pool create static", "pool create clones --from-tag v1 --warm 1"} {
		s.succeeds(line + " -t acme")
	}
	clones := func() doc { return doc(s.get("/v1/tenants/acme/pools/clones").at("status")) }
	item := s.do("acme.pool.acquire", `{"name":"clones","owner":"me","wait":"80s"}`).at("item.metadata.name")

	s.succeeds("tenant pause acme")
	s.do("acme.secret.update", `{"name":"key","spec":{"value":"new"}}`)
	s.refuses("item create i --pool static -t acme", "resume the tenant first")
	s.succeeds("item release " + item + " --owner me -t acme")
	equal(t, clones().at("phases"), `{"dirty":1}`)
	s.succeeds("tenant resume acme")
	await(t, "a new clone", func() bool { return clones().at("phases") == `{"free":1}` })
	equal(t, clones().at("lastFailure"), "")
}
