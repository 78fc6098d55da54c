package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (s *server) poolOf(name, spec string, items ...string) {
	s.t.Helper()
	s.do("default.pool.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{%s}}`, name, spec))
	for _, item := range items {
		s.do("default.item.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"pool":%q}}`, item, name))
	}
}

// lease waits for an item, and returns it.
func (s *server) lease(pool, more string) doc {
	s.t.Helper()
	return doc(s.do("default.pool.acquire", fmt.Sprintf(`{%s"name":%q,"owner":"me","wait":"80s"}`, more, pool)).at("item"))
}

func (s *server) endLease(item doc) {
	s.t.Helper()
	s.do("default.item.release", fmt.Sprintf(`{"name":%q,"fence":%q}`, item.at("metadata.name"), item.at("status.fence")))
}

func (s *server) awaitPool(name, path, want string) {
	s.t.Helper()
	await(s.t, name+" to have "+path+" "+want, func() bool { return s.poolStatus(name).at(path) == want })
}

func TestTheJanitorGetsTheItemAsTextAndBacksOff(t *testing.T) {
	s := serve(t)
	mended, mend := flagFile(t)
	seen := filepath.Join(t.TempDir(), "seen")
	janitor := spec("", "sh", "-c", `printf '%s\n' "$0 $ITEM_NAME $ITEM_TYPE $ITEM_USER_DATA" > '`+seen+`'; test -e '`+mended+`' || { echo "no quota" >&2; exit 3; }`, "{{.Annotations.item}}")
	s.poolOf("p", `"janitor":{"executable":`+janitor+`,"backoff":{"initial":"50ms","max":"100ms"}}`, "p1")
	item := s.lease("p", "")
	s.do("default.item.renew", `{"name":"p1","owner":"me","userData":{"k":"{{{.Name}} $(exit 1)"}}`)
	s.endLease(item)

	await(t, "three failures", func() bool { return s.itemStatus("p1").number("failures") >= 3 })
	equal(t, s.poolStatus("p").pick("lastFailure.item", "lastFailure.message"), "p1 it exited with code 3: no quota")
	s.awaitPool("p", "message", `chores fail, last on item "p1": it exited with code 3: no quota`)
	history := s.get("/v1/tenants/default/items/p1/history")
	var delays []time.Duration
	for i, event := range history.each("type") {
		if at := fmt.Sprint("items.", i); event == "ItemChoreFailed" && len(delays) < 3 {
			retry := timeAt(t, history, at+".event.retryTime")
			if delays = append(delays, retry.Sub(timeAt(t, history, at+".time"))); len(delays) < 3 {
				equal(t, timeAt(t, history, fmt.Sprint("items.", i+2, ".time")).Before(retry), false)
			}
		}
	}
	equal(t, fmt.Sprint(delays), "[50ms 100ms 100ms]")

	mend()
	equal(t, s.lease("p", "").pick("status.failures", "status.message"), " ")
	text, err := os.ReadFile(seen)
	must(t, err)
	equal(t, string(text), `p1 p1 p {"k":"{{{.Name}} $(exit 1)"}`+"\n")
	s.awaitPool("p", "message", "")
}

func TestAJanitorThatHangsIsStopped(t *testing.T) {
	s := serve(t)
	s.poolOf("p", `"initialPhase":"dirty","janitor":{"timeout":"100ms","backoff":{"initial":"1h"},"executable":`+spec("", "sleep", "80")+`}`, "p1")
	s.awaitPool("p", "lastFailure.message", "it timed out after 100ms")
	equal(t, s.itemStatus("p1").pick("state", "phase"), "AVAILABLE dirty")
	equal(t, s.runStatus(s.poolStatus("p").at("lastFailure.executable")).at("state"), "TERMINATED")
}

func TestAShutdownIsNotAChoresFailure(t *testing.T) {
	s := serve(t)
	done, finish := flagFile(t)
	s.poolOf("p", `"initialPhase":"dirty","janitor":{"backoff":{"initial":"1h"},"executable":`+shell("", awaitFlag(done))+`}`, "p1")
	s.awaitPool("p", "leased", "1")
	s.awaitRun(s.itemStatus("p1").at("chore.executable"), "state", "RUNNING")
	s.stop()
	finish()
	s.start()
	s.awaitPool("p", "phases", `{"free":1}`)
	equal(t, s.poolStatus("p").at("lastFailure"), "")
}

func TestAChoreOnALostWorkerKeepsItsItemUntilItsTimeOut(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	lost := s.worker("lost")
	s.poolOf("p", `"initialPhase":"dirty","janitor":{"timeout":"8s","backoff":{"initial":"1h"},"executable":`+spec("", "sleep", "80")+`}`, "p1")
	s.awaitPool("p", "leased", "1")
	status := s.itemStatus("p1")
	s.awaitRun(status.at("chore.executable"), "state", "RUNNING")
	must(t, lost.Signal(syscall.SIGSTOP))
	s.awaitPool("p", "lastFailure.item", "p1")
	must(t, lost.Signal(syscall.SIGCONT))
	s.execute("rejoined", spec("", "true"))
	s.awaitEnd("rejoined")
	equal(t, timeAt(t, s.itemStatus("p1"), "touchTime").Before(timeAt(t, status, "chore.deadline")), false)
}

func TestAnItemThatComesBackWithoutAPartIsBuiltAgain(t *testing.T) {
	s := serve(t)
	s.poolOf("parts", "", "p1")
	s.poolOf("built", `"minCount":1,"maxCount":1,"releasePhase":"free","needs":{"parts":1},"builder":{}`)
	s.endLease(s.lease("built", ""))
	equal(t, s.poolStatus("built").at("phases"), `{"free":1}`)

	item := s.lease("built", "")
	s.do("default.item.release", `{"name":"p1","owner":"me"}`)
	s.lease("parts", "")
	s.endLease(item)
	equal(t, s.poolStatus("built").at("phases"), `{"dirty":1}`)
}

func TestAFailedBuildLeavesItsPartsDirty(t *testing.T) {
	s := serve(t)
	s.poolOf("parts", "", "p1")
	s.poolOf("built", `"minCount":1,"maxCount":1,"needs":{"parts":1},"builder":{"backoff":{"initial":"1h"},"executable":`+shell("", `echo '{"nodes":3}'`)+`}`)
	s.awaitPool("parts", "phases", `{"dirty":1}`)
	equal(t, s.poolStatus("built").at("phases"), `{"dirty":1}`)
	contains(t, s.poolStatus("built").at("lastFailure.message"), "does not end with a JSON object of strings")
}

func TestJanitorsAreSharedFairlyAndOutliveACrash(t *testing.T) {
	s := serve(t, "--max-chores", "3")
	dir := t.TempDir()
	// Each waits for a file named after its item.
	janitor := `"initialPhase":"dirty","janitor":{"concurrency":%d,"executable":` +
		shell("", `echo >> '`+dir+`'/$ITEM_NAME.runs; cd '`+dir+`'; i=0; until [ -e $ITEM_NAME ] || [ -e all ] || [ $((i+=1)) -gt 4000 ]; do sleep 0.02; done`) + `}`
	finish := func(name string) { must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600)) }
	s.poolOf("big", fmt.Sprintf(janitor, 9), "b1", "b2", "b3", "b4", "b5", "b6")
	s.awaitPool("big", "phases", `{"cleaning":3,"dirty":3}`)
	s.poolOf("small", fmt.Sprintf(janitor, 1), "s1", "s2")
	finish("b1")
	s.awaitPool("small", "phases", `{"cleaning":1,"dirty":1}`)
	equal(t, s.poolStatus("big").at("phases"), `{"cleaning":2,"dirty":3,"free":1}`)
	// The small pool is at its own limit, so the next turn is the big one's.
	finish("b2")
	s.awaitPool("big", "phases", `{"cleaning":2,"dirty":2,"free":2}`)
	equal(t, s.poolStatus("small").at("phases"), `{"cleaning":1,"dirty":1}`)

	for _, name := range []string{"b3", "b4", "s1"} {
		s.awaitRun(s.itemStatus(name).at("chore.executable"), "state", "RUNNING")
	}
	s.Kill()
	s.start()
	finish("all")
	// A run that ends while it is adopted has no known exit code, so it counts as failed.
	await(t, "every chore to end", func() bool {
		return !slices.ContainsFunc(s.get("/v1/items").each("status"), func(status string) bool {
			return doc(status).at("phase") != "free" && doc(status).at("failures") == ""
		})
	})
	for _, name := range []string{"b1", "b2", "b5", "s2"} {
		runs, err := os.ReadFile(filepath.Join(dir, name+".runs"))
		must(t, err)
		equal(t, name+string(runs), name+"\n")
	}
}

func TestABuilderLeasesItsNeedsAndTheyComeBackWithTheParent(t *testing.T) {
	t.Parallel()
	removed := filepath.Join(t.TempDir(), "removed")
	const projects = "resources:\n- {type: project, names: [p1, p2]}\n"
	r := newRanch(t, projects+`
- type: cluster
  min-count: 1
  max-count: 1
  needs: {project: 2}
  config: {type: GKE, content: "nodes: 3"}
  roost:
    builder:
      executable:
        executablePath: sh
        args: [-c, 'echo working; printf "{\n \"built\": \"%s\"\n}\n" "$ITEM_CONFIG_TYPE $ITEM_CONFIG $(echo $ITEM_NEEDS | tr -d \")"']
    cleaner:
      executable: {executablePath: sh, args: [-c, 'echo $ITEM_NAME > "`+removed+`"']}
`)
	r.start()
	r.awaitPhases("cluster", `{"free":1}`)

	// As mason's client does it.
	parent := r.post("/acquire?type=cluster&state=free&dest=busy&owner=me").body
	name := parent.at("name")
	equal(t, parent.pick("userdata.built", "userdata.leasedResources"), "GKE nodes: 3 {project:[p1,p2]} - p1\n- p2\n")
	equal(t, r.post("/acquirebystate?names=p1,p2&dest=busy&owner=me&state="+name).status, http.StatusOK)
	r.giveBack("p1", "me", name)
	r.giveBack("p2", "me", name)
	r.giveBack(name, "me", "free")

	item := r.lease("cluster", "")
	equal(t, r.itemStatus("p1").pick("owner", "parent", "phase"), "me "+name+" busy")
	equal(t, r.post("/reset?type=project&state=busy&dest=dirty&expire=0s"), ok("{}"))
	equal(t, r.fetch(http.MethodPost, r.url+"/update?state=busy&owner=me&name="+name, `{"leasedResources":""}`).status, http.StatusBadRequest)
	r.endLease(item)
	equal(t, r.phases("project"), `{"dirty":2}`)
	r.awaitPool("cluster", "message", `builds wait for free items of type "project"`)
	for range 2 {
		r.giveBack(r.post("/acquire?type=project&state=dirty&dest=cleaning&owner=j").body.at("name"), "j", "free")
	}
	r.awaitPhases("cluster", `{"free":1}`)

	r.reconfigure(projects)
	r.awaitNoPool("cluster")
	equal(t, r.phases("project"), `{"dirty":2}`)
	text, err := os.ReadFile(removed)
	must(t, err)
	equal(t, string(text), name+"\n")
}

func TestAPoolOfActors(t *testing.T) {
	s := serve(t)
	s.actor("seed", "", program("guest"))
	equal(t, s.route("seed", "/count"), ok("1"))
	s.reach("suspend", "seed")
	contains(t, s.cli("pool", "create", "p", "--from-tag", "v1").err, `tag "default/v1" does not exist`)
	equal(t, s.cli("tag", "create", "v1", "--actor", "seed").code, 0)
	equal(t, s.cli("pool", "create", "p", "--from-tag", "v1", "--warm", "1", "--max-count", "2").code, 0)
	count := func(item doc) response {
		return s.fetch(http.MethodPost, s.RouterURL+"/count", "", "Host", strings.TrimPrefix(item.at("status.address"), "http://"))
	}

	first := s.lease("p", "")
	equal(t, s.status(first.at("status.actor")).at("state"), "RUNNING")
	equal(t, first.at("status.address"), strings.Replace(s.RouterURL, "127.0.0.1", first.at("status.actor")+".default.localhost", 1))
	equal(t, count(first), ok("2"))
	equal(t, count(first), ok("3"))
	s.awaitPool("p", "phases", `{"busy":1,"free":1}`)
	second := s.lease("p", "")
	contains(t, s.request("roost.cmd.default.pool.acquire", `{"name":"p","owner":"late"}`).at("error.message"), "it has 2 busy")

	// Even a holder who calls it free leaves nothing behind, and keeps no way in.
	s.do("default.item.release", `{"name":"`+first.at("metadata.name")+`","owner":"me","dest":"free"}`)
	again := s.lease("p", "")
	equal(t, again.at("metadata.name"), first.at("metadata.name"))
	equal(t, count(again), ok("2"))
	equal(t, count(first).status == http.StatusOK, false)

	// A shutdown suspends both actors. The leased one keeps its state, and the free one is warm again.
	s.endLease(second)
	s.awaitPool("p", "phases", `{"busy":1,"free":1}`)
	s.stop()
	s.start()
	equal(t, count(again), ok("3"))
	await(t, "a warm clone", func() bool {
		status := s.itemStatus(second.at("metadata.name"))
		return status.at("phase") == "free" && s.api(http.MethodGet, "/v1/tenants/default/actors/"+status.at("actor"), "").body.at("status.state") == "RUNNING"
	})

	pid := s.route(s.itemStatus(second.at("metadata.name")).at("actor"), "/pid").body
	number, err := strconv.Atoi(string(pid))
	must(t, err)
	must(t, syscall.Kill(number, syscall.SIGKILL))
	await(t, "the crash to be told", func() bool {
		return strings.HasPrefix(s.poolStatus("p").at("lastFailure.message"), "its actor crashed")
	})

	s.do("default.pool.delete", `{"name":"p"}`)
	equal(t, count(again), ok("4"))
	s.endLease(again)
	s.awaitNoPool("p")
	equal(t, strings.Join(s.get("/v1/actors").each("metadata.name"), " "), "seed")
}
