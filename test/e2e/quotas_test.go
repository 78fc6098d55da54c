package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestATenantAtItsAwakeQuotaMakesRoomOnlyAmongItsOwn(t *testing.T) {
	s := serve(t)
	s.counters("default", "other")
	equal(t, s.countIn("default", "other"), ok("1"))
	s.succeeds("tenant create acme --max-actors 2 --max-awake-actors 1")
	s.counters("acme", "a", "b")
	contains(t, s.request("roost.cmd.acme.actor.create", createBody("c", "t")).pick("error.code", "error.message"), "RESOURCE_EXHAUSTED", "quota actors: the limit is 2 and the use is 2")
	s.refuses("actor fork a c -t acme", "quota actors")

	equal(t, s.countIn("acme", "a"), ok("1"))
	s.refuses("actor resume b -t acme --wait 0", "RESOURCE_EXHAUSTED", "quota awakeActors: the limit is 1 and the use is 1")
	equal(t, s.countIn("acme", "b"), ok("1"))
	equal(t, s.countIn("acme", "a"), ok("2"))
	equal(t, s.tenantStatus("acme").at("usage.awakeActors"), "1")
	equal(t, s.events("other"), "ActorCreated ActorResumeRequested ActorPlaced ActorStarted")
}

func TestFullStorageRefusesWakesAndKeepsState(t *testing.T) {
	s := serve(t, "--storage-unit-size", "10")
	s.succeeds("tenant create big --shared --units ssd=1")
	for _, guest := range []string{"one", "two"} {
		s.succeeds("tenant create --host big " + guest)
		s.counters(guest, "a")
	}
	equal(t, s.countIn("one", "a"), ok("1"))
	s.succeeds("actor suspend a -t one") // though it does not fit
	used := s.tenantStatus("one").at("usage.snapshotBytes")
	equal(t, s.tenantStatus("big").at("usage.guestSnapshotBytes"), used)
	s.refuses("actor resume a -t two", "RESOURCE_EXHAUSTED", `storage units of tenant "big"`, "the limit is 10 bytes and the use is "+used)
	equal(t, s.countIn("one", "a").body.at("error.code"), "RESOURCE_EXHAUSTED")

	s.succeeds("tenant update big --units ssd=1000")
	s.succeeds("tenant update one --max-snapshot-bytes " + used)
	equal(t, s.countIn("two", "a"), ok("1"))
	s.refuses("actor resume a -t one", fmt.Sprintf("quota snapshotBytes: the limit is %s and the use is %[1]s", used))
	s.succeeds("tenant update one --max-snapshot-bytes 1Mi")
	equal(t, s.countIn("one", "a"), ok("2"))
}

func TestTheQuotaOfExecutablesHoldsForReplicasToo(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant update default --max-executables 2")
	sleeper := spec("", "sleep", "300")
	s.replicate("set", `"replicas":2,`, sleeper)
	const words = "quota executables: the limit is 2 and the use is 2"
	contains(t, s.request("roost.cmd.default.executable.create", `{"metadata":{"name":"x"},"spec":`+sleeper+`}`).pick("error.code", "error.message"), "RESOURCE_EXHAUSTED", words)
	contains(t, s.request("roost.cmd.default.replicaset.scale", `{"name":"set","replicas":3}`).at("error.message"), words)

	// The replacement of a replica has no caller to refuse, so it waits.
	s.succeeds("tenant update default --max-executables 1")
	replicas := s.get("/v1/tenants/default/executables").each("metadata.name")
	s.succeeds("executable delete -y " + replicas[0])
	await(t, "a replica that waits", func() bool {
		return strings.Contains(string(s.get("/v1/tenants/default/executables?state=PENDING")), "quota executables: the limit is 1")
	})
	s.succeeds("tenant update default --max-executables 2")
	await(t, "it to run", func() bool { return len(s.get("/v1/tenants/default/executables?state=RUNNING").each("spec")) == 2 })
}

func TestTheQuotaOfItemsHoldsForPoolsThatGrow(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant update default --max-items 3")
	s.poolOf("static", "", "i1")
	s.poolOf("p", `"minCount":5,"maxCount":5`)
	s.awaitPool("p", "phases", `{"free":2}`)
	s.refuses("item create i2 --pool static", "quota items: the limit is 3 and the use is 3")
	s.succeeds("tenant update default --max-items 5")
	s.awaitPool("p", "phases", `{"free":4}`)
	equal(t, s.tenantStatus("default").at("usage.items"), "5")
}
