package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func (s *server) poolStatus(name string) doc {
	s.t.Helper()
	return doc(s.get("/v1/tenants/default/pools/" + name).at("status"))
}

func (s *server) itemStatus(name string) doc {
	s.t.Helper()
	return doc(s.get("/v1/tenants/default/items/" + name).at("status"))
}

func (s *server) awaitNoPool(name string) {
	s.t.Helper()
	await(s.t, name+" to go", func() bool {
		return s.api(http.MethodGet, "/v1/tenants/default/pools/"+name, "").status == http.StatusNotFound
	})
}

func TestNoConfigChangeTakesAnItemFromItsHolder(t *testing.T) {
	r := serveRanch(t, "resources: [{type: a, names: [removed, moved, kept, idle, spared]}, {type: old, names: [o1, o2]}]")
	equal(t, r.post("/acquirebystate?state=free&dest=busy&owner=me&names=removed,moved,spared,o1").status, http.StatusOK)
	r.reconfigure("resources: [{type: a, state: dirty, names: [kept, new]}, {type: b, names: [moved, idle]}]")
	r.Kill()
	r.start()
	equal(t, r.phases("a")+r.phases("b")+r.phases("old"), `{"busy":3,"dirty":1,"free":1}{"free":1}{"busy":1}`)
	equal(t, r.post("/update?name=moved&state=busy&owner=me"), ok(""))
	contains(t, r.cli("item", "delete", "--yes", "kept").err, "the Boskos config defines")

	r.reconfigure("resources: [{type: a, state: dirty, names: [kept, new, spared]}, {type: b, names: [moved, idle]}]")
	for _, name := range []string{"removed", "moved", "spared", "o1"} {
		r.giveBack(name, "me", "used")
	}
	equal(t, r.phases("a"), `{"dirty":1,"free":1,"used":1}`)
	r.awaitPhases("b", `{"free":2}`)
	r.awaitNoPool("old")
	equal(t, r.cli("admin", "verify").code, 0)
}

func TestAFaultyConfigLeavesTheLastGoodOneInForce(t *testing.T) {
	t.Parallel()
	const faulty = "resources:\n- type: p\n  names: [p1, P2]\n- type: d\n  min-count: 1\n"
	r := newRanch(t, faulty)
	contains(t, fmt.Sprint(r.Start(t.Context())), "boskos.yaml:3: the name \"P2\"", "boskos.yaml:4: an entry without names needs a max-count")

	r.configure("resources: [{type: p, names: [p1, p2]}, {type: d, min-count: 1, max-count: 1}]")
	r.start()
	r.configure(faulty)
	r.awaitMetric("roost_boskos_config_valid 0")
	contains(t, r.poolStatus("p").at("message"), "boskos.yaml:3", "boskos.yaml:4")

	// Neither the faults nor a missing file stop a restart, or upkeep.
	for _, spoil := range []func(){func() {}, func() { must(t, os.Remove(r.config)) }} {
		r.stop()
		spoil()
		r.start()
		equal(t, r.phases("p"), `{"free":2}`)
		r.awaitMetric("roost_boskos_config_valid 0")
		r.giveBack(r.take("d"), "me", "tombstone")
		r.awaitPhases("d", `{"free":1}`)
	}
	contains(t, r.poolStatus("p").at("configError"), "no such file")

	r.reconfigure("resources: [{type: p, names: [p1]}, {type: d, min-count: 1, max-count: 1}]")
	r.awaitMetric("roost_boskos_config_valid 1")
	equal(t, r.poolStatus("p").pick("message", "phases"), ` {"free":1}`)
}

func TestAConfigTakesNothingFromAPoolMadeByHand(t *testing.T) {
	r := serveRanch(t, "resources: [{type: p, names: [p1]}]")
	r.poolOf("mine", "", "taken")
	r.configure("resources: [{type: p, names: [p1, taken]}]")
	r.awaitMetric("roost_boskos_config_valid 0")
	contains(t, r.poolStatus("p").at("message"), `the name "taken" is taken by an item of pool "default/mine"`)
	r.do("default.item.delete", `{"name":"taken"}`)
	r.awaitPhases("p", `{"free":2}`)
	equal(t, r.poolStatus("mine").at("state"), "ACTIVE")
	equal(t, strings.Count(r.cli("item", "list", "--pool", "p").out, "AVAILABLE")+len(r.cli("item", "list", "--pool", "mine").out), 2)
}

// A mounted ConfigMap's file is a link through a directory link, which is swapped.
func TestAConfigSwappedThroughLinks(t *testing.T) {
	t.Parallel()
	r := newRanch(t, "")
	dir := filepath.Dir(r.config)
	publish := func(version, config string) {
		must(t, errors.Join(
			os.Mkdir(filepath.Join(dir, version), 0o700), os.WriteFile(filepath.Join(dir, version, "config"), []byte(config), 0o600),
			os.Symlink(version, filepath.Join(dir, "..next")), os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data"))))
	}
	publish("v1", "resources: [{type: p, names: [p1]}]")
	must(t, errors.Join(os.Remove(r.config), os.Symlink("..data/config", r.config)))
	r.start()
	equal(t, r.phases("p"), `{"free":1}`)
	publish("v2", "kind: ConfigMap\ndata:\n  config: |\n    resources:\n    - {type: p, names: [p1, p2]}\n")
	r.awaitPhases("p", `{"free":2}`)
}

func TestDynamicTypes(t *testing.T) {
	r := serveRanch(t, `
resources:
- {type: outside, min-count: 3, max-count: 3}
- {type: short, min-count: 1, max-count: 1, lifespan: 20ms, roost: {cleaner: true}}
- {type: turning, names: [t1, t2]}
`, "--dirty-warning", "50ms")
	equal(t, r.phases("outside"), `{"free":3}`)
	first := r.take("short")
	r.giveBack(first, "me", "used")
	r.awaitPhases("short", `{"free":1}`)
	equal(t, r.take("short") == first, false)

	held := r.take("outside")
	r.reconfigure("resources: [{type: turning, min-count: 3, max-count: 3}]")
	equal(t, r.phases("turning")+r.itemStatus("t1").at("dynamic"), `{"free":3}true`)
	equal(t, r.phases("outside")+r.phases("short"), `{"busy":1,"toBeDeleted":2}{"busy":1}`)
	await(t, "a warning", func() bool { return strings.Contains(r.poolStatus("outside").at("message"), "nothing removes them") })
	r.giveBack(held, "me", "free")
	r.awaitPhases("outside", `{"toBeDeleted":3}`)
	for range 3 {
		r.giveBack(r.post("/acquire?type=outside&state=toBeDeleted&dest=cleaning&owner=cleaner").body.at("name"), "cleaner", "tombstone")
	}
	r.awaitNoPool("outside")
}

const importedResources = `{"apiVersion":"v1","kind":"List","items":[
{"metadata":{"name":"p1"},"spec":{"type":"p"},"status":{"state":"busy","owner":"job","lastUpdate":"2020-01-02T03:04:05Z","userData":{"k":"v"}}},
{"metadata":{"name":"p2"},"spec":{"type":"p"},"status":{"state":"dirty","owner":"","lastUpdate":null}},
{"metadata":{"name":"d1"},"spec":{"type":"d"},"status":{"state":"busy","owner":"job","lastUpdate":"2020-01-02T03:04:05Z","expirationDate":"2020-01-03T00:00:00Z"}},
{"metadata":{"name":"stray"},"spec":{"type":"gone"},"status":{"state":"free","owner":""}}]}`

func TestMovingOverAndBack(t *testing.T) {
	t.Parallel()
	const config = "resources: [{type: p, names: [p1, p2, p3], roost: {reaper: {expire: 1h}}}, {type: d, min-count: 1, max-count: 2}]"
	file := filepath.Join(t.TempDir(), "resources.json")
	r := newRanch(t, config, "--boskos-import", file)
	contains(t, fmt.Sprint(r.Start(t.Context())), "--boskos-import", "no such file")

	// A trial run has made the same names, all free.
	r.Flags = r.Flags[:len(r.Flags)-2]
	r.configure("resources: [{type: p, names: [p1, p2, p3]}]")
	r.start()
	r.stop()
	must(t, os.WriteFile(file, []byte(importedResources), 0o600))
	r.Flags = append(r.Flags, "--boskos-import", file)
	r.configure(config)
	r.start()
	equal(t, r.phases("p")+r.phases("d")+r.phases("gone"), `{"busy":1,"dirty":1,"free":1}{"busy":1}`)
	equal(t, r.post("/reset?type=p&state=busy&dest=dirty&expire=30m"), ok("{}"))

	for _, format := range []string{"storage", "kubernetes"} {
		back := filepath.Join(t.TempDir(), "back.json")
		exported := r.cli("pool", "export", "--format", format).out
		contains(t, exported, `"2020-01-02T03:04:05Z"`, `"2020-01-03T00:00:00Z"`, `"k": "v"`, `"owner": "job"`)
		must(t, os.WriteFile(back, []byte(exported), 0o600))
		other := newRanch(t, config, "--boskos-import", back)
		other.start()
		equal(t, other.cli("pool", "export", "--format", format).out, exported)
		other.stop()
	}

	// The flag stays, and the ended lease does not come back.
	r.giveBack("p1", "job", "free")
	r.stop()
	r.start()
	equal(t, r.phases("p"), `{"dirty":1,"free":2}`)

	equal(t, r.post("/acquirebystate?names=p1&state=free&dest=busy&owner=newer").status, http.StatusOK)
	r.stop()
	must(t, os.WriteFile(file, []byte(strings.Replace(importedResources, `"k":"v"`, "", 1)), 0o600))
	contains(t, fmt.Sprint(r.Start(t.Context())), `is leased to "newer" here, and to "job" in the file`)
}

func TestTheReaperWaitsOutTheGracePeriod(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "resources.json")
	must(t, os.WriteFile(file, []byte(`{"resources":[{"name":"p1","type":"p","state":"busy","owner":"job"},{"name":"p2","type":"p","state":"held","owner":"job"}]}`), 0o600))
	r := newRanch(t, "resources: [{type: p, names: [p1, p2], roost: {reaper: {expire: 1h}}}]", "--boskos-import", file, "--lease-grace", "400ms", "--dirty-warning", "50ms")
	r.start()
	r.awaitPhases("p", `{"dirty":1,"held":1}`)
	history := r.get("/v1/tenants/default/items/p1/history")
	equal(t, history.at("items.1.event.cause"), "REAPED")
	equal(t, timeAt(t, history, "items.1.time").Sub(timeAt(t, history, "items.0.time")) >= 400*time.Millisecond, true)

	r.awaitMetric(`roost_pool_warning{pool="p",tenant="default"} 1`)
	contains(t, r.poolStatus("p").at("message"), "nothing cleans them")
	await(t, "the warning in the log", func() bool { return strings.Contains(r.Log(), "nothing cleans them") })
	r.giveBack(r.post("/acquire?type=p&state=dirty&dest=cleaning&owner=j").body.at("name"), "j", "free")
	r.awaitMetric(`roost_pool_warning{pool="p",tenant="default"} 0`)
}

func timeAt(t *testing.T, d doc, path string) time.Time {
	t.Helper()
	instant, err := time.Parse(time.RFC3339Nano, d.at(path))
	must(t, err)
	return instant
}
