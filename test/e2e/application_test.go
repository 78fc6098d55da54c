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
)

const applications = "/v1/tenants/default/applications/"

func (s *server) appStatus(app string) doc {
	s.t.Helper()
	return doc(s.get(applications + app).at("status"))
}

// awaitLogged waits until the application's last event gives it a state, as "STATE REASON STALE-COUNT".
func (s *server) awaitLogged(app, want string) (position string) {
	s.t.Helper()
	await(s.t, app+" to be "+want, func() bool {
		history := s.get(applications + app + "/history")
		last := doc(history.at(fmt.Sprint("items.", len(history.each("type"))-1)))
		position = last.at("position")
		return last.pick("event.status.state", "event.status.reason", "event.status.counts.stale") == want
	})
	return position
}

// loggedStates has the states that were logged after a position, without repeats.
func (s *server) loggedStates(app, after string) string {
	s.t.Helper()
	return strings.Join(slices.Compact(s.get("/v1/changes?kind=application&name="+app+"&after="+after).each("object.status.state")), " ")
}

func (s *server) components(app, query string, paths ...string) string {
	s.t.Helper()
	var rows []string
	page := s.get(applications + app + "/components?" + query)
	for i := range page.each("name") {
		rows = append(rows, doc(page.at(fmt.Sprint("items.", i))).pick(paths...))
	}
	return strings.Join(rows, ", ")
}

// killChild kills the server's program that has a variable in its environment.
func (s *server) killChild(variablePart string) {
	s.t.Helper()
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.Pid()))
	must(s.t, err)
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may end
		for pid := range strings.FieldsSeq(string(children)) {
			if environment, _ := os.ReadFile("/proc/" + pid + "/environ"); strings.Contains(string(environment), variablePart) {
				killPid(s.t, pid)
				return
			}
		}
	}
	s.t.Fatalf("no program has %s", variablePart)
}

func killPid(t *testing.T, text string) {
	t.Helper()
	pid, err := strconv.Atoi(text)
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestTheExampleApplicationFollowsItsProcesses(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.Env = []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")}
	s.start()
	const example = "../../docs/examples/shop.yaml"
	text, err := os.ReadFile(example)
	must(t, err)
	application, _, _ := strings.Cut(string(text), "---")
	equal(t, s.run([]string{"ROOST_DATA_DIR=" + s.DataDir}, application, program("roost"), "apply", "-f", "-").code, 0)
	equal(t, s.appStatus("shop").pick("state", "reason", "counts.total", "fault.name"), "PROGRESSING WaitingForCore 2 gateway")
	equal(t, s.components("shop", "", "name", "reason", "ready"), "tills Missing false, packers Missing false")

	equal(t, s.cli("apply", "-f", example).code, 0)
	ready := s.awaitLogged("shop", "READY Ready 0")
	equal(t, s.loggedStates("shop", "0"), "PROGRESSING READY")
	equal(t, s.components("shop", "", "kind", "name", "state", "reason"),
		"actor cart-1 READY Asleep, actor cart-2 READY Asleep, pool tills READY Active, replicaset packers READY Running")

	// Waking and falling asleep are no news.
	equal(t, s.route("cart-1", "/").status, http.StatusOK)
	s.reach("suspend", "cart-1")
	equal(t, s.route("cart-1", "/").status, http.StatusOK)
	equal(t, s.loggedStates("shop", ready), "")

	// A replica comes back by itself.
	killPid(t, s.get(executables+"?labelSelector=replicaset=packers").at("items.0.status.pid"))
	await(t, "the replica's restart", func() bool { return s.loggedStates("shop", ready) == "FAILED PROGRESSING READY" })

	// An actor comes back with its next request.
	s.killChild("ROOST_ACTOR=cart-1\x00")
	s.awaitState("cart-1", "CRASHED")
	equal(t, s.appStatus("shop").pick("state", "reason", "fault.name", "fault.reason", "counts.ready", "counts.failed"), "FAILED ComponentFailed cart-1 Crashed 3 1")
	equal(t, s.components("shop", "state=failed", "name"), "cart-1")
	equal(t, s.route("cart-1", "/").status, http.StatusOK)
	s.awaitLogged("shop", "READY Ready 0")

	// The core is made anew. Its failure reaches the parent in the same commit.
	equal(t, s.cli("application", "create", "mall", "-c", "application/shop"), outcome{out: "application \"default/mall\" created, READY\n"})
	killPid(t, s.get(executables+"gateway").at("status.pid"))
	failed := s.awaitLogged("shop", "FAILED CoreFailed 0")
	contains(t, s.appStatus("mall").pick("state", "message"), `FAILED application "shop": executable "gateway": it is FINISHED`)
	contains(t, strings.Join(strings.Fields(s.cli("application", "tree", "mall").out), " "),
		"application/mall FAILED ComponentFailed", "└─ application/shop FAILED CoreFailed", "├─ core executable/gateway FAILED Exited it is FINISHED", "└─ replicaset/packers READY")
	s.do("default.executable.delete", `{"name":"gateway","wait":"80s"}`)
	equal(t, s.cli("apply", "-f", example).code, 0)
	s.awaitLogged("mall", "READY Ready 0")
	equal(t, s.loggedStates("shop", failed), "PROGRESSING READY")
	contains(t, s.cli("application", "get", "shop", "--at", failed).out, "FAILED", "CoreFailed")

	// It only observes.
	equal(t, s.cli("application", "delete", "shop", "--yes").code, 0)
	equal(t, s.components("mall", "", "name", "reason"), "shop Missing")
	equal(t, s.get(executables+"gateway").at("status.state"), "RUNNING")
	equal(t, s.cli("admin", "verify").code, 0)
}

func TestAnUnreachableWorkersComponentsAreStale(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	s.actor("awake", "", program("roost-counter"))
	s.do("default.actor.create", createBody("asleep", "awake"))
	s.do("default.application.create", `{"metadata":{"name":"sleepers"},"spec":{"components":[{"kind":"actor","name":"asleep"}]}}`)
	equal(t, s.appStatus("sleepers").pick("state", "fault.reason"), "PROGRESSING CannotWake")

	w := s.worker("w")
	s.awaitLogged("sleepers", "READY Ready 0")
	s.reach("resume", "awake")
	s.do("default.executable.create", `{"metadata":{"name":"job"},"wait":"80s","spec":`+spec("", "sleep", "600")+`}`)
	s.replicate("web", "", spec("", "sleep", "600"))
	s.do("default.application.create", `{"metadata":{"name":"shop"},"wait":"80s","spec":{"components":[
		{"kind":"actor","name":"awake"},{"kind":"actor","name":"asleep"},{"kind":"executable","name":"job"},{"kind":"ReplicaSet","name":"web"}]}}`)
	began := s.do("default.application.create", `{"metadata":{"name":"mall"},"wait":"80s","spec":{"components":[{"kind":"application","name":"shop"}]}}`).at("position")

	w.Kill()
	s.awaitLogged("mall", "READY Ready 1")
	equal(t, s.components("shop", "", "name", "state", "stale"), "asleep READY false, awake READY true, job READY true, web READY true")
	equal(t, s.appStatus("shop").pick("state", "stale", "counts.stale"), "READY true 3")

	w.awaitState("LOST")
	if state := s.appStatus("shop").at("state"); state == "READY" {
		t.Fatal("the application is READY on a lost worker")
	}
	await(t, "all to have failed", func() bool {
		return s.components("shop", "", "name", "reason", "stale") == "asleep CannotWake false, awake Crashed false, job Lost false, web ReplicaFailed false"
	})
	s.awaitLogged("mall", "FAILED ComponentFailed 0")
	s.awaitLogged("sleepers", "PROGRESSING WaitingForComponents 0")
	equal(t, s.loggedStates("sleepers", began), "PROGRESSING")
	equal(t, strings.ReplaceAll(s.loggedStates("shop", began), "PROGRESSING ", ""), "READY FAILED")
	w.start() // it ends what it had left running
}

func TestALargeApplicationIsPagedAndGoesWithItsTenant(t *testing.T) {
	s := serve(t)
	const actors = 600
	s.do("_.tenant.create", `{"metadata":{"name":"acme"},"wait":"80s"}`)
	s.do("acme.template.create", `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"true"}}}`)
	for i := range actors {
		must(t, s.conn.Publish("roost.cmd.acme.actor.create", fmt.Appendf(nil, `{"metadata":{"name":"a%03d","labels":{"app":"big"}},"spec":{"template":"t"}}`, i)))
	}
	created := s.do("acme.application.create", `{"metadata":{"name":"big"},"wait":"80s","spec":{"selector":{"matchLabels":{"app":"big"}}}}`)
	equal(t, created.pick("application.status.state", "application.status.counts.ready"), "READY 600")

	var names []string
	for token, more := "", true; more; more = token != "" {
		page := s.request("roost.query.acme.application.components", `{"name":"big","pageSize":250,"pageToken":"`+token+`"}`)
		names, token = append(names, page.each("name")...), page.at("nextPageToken")
	}
	equal(t, fmt.Sprint(len(slices.Compact(names)), slices.IsSorted(names)), "600 true")
	contains(t, s.cli("-t", "acme", "application", "tree", "big").out, "actor/a019", "and 580 more")
	equal(t, s.request("roost.query.acme.application.components", `{"name":"none"}`).at("error.code"), "NOT_FOUND")
	equal(t, s.api(http.MethodGet, "/v1/tenants/acme/actors/a000/components", "").status, http.StatusNotFound)
	stranger := strings.TrimSpace(s.cli("token", "create", "stranger", "--read").out)
	equal(t, s.fetch(http.MethodGet, s.HTTPURL+"/v1/tenants/acme/applications/big/components", "", "Authorization", "Bearer "+stranger).status, http.StatusForbidden)

	s.do("_.tenant.update", `{"name":"acme","updateMask":"pause","spec":{"pause":true},"wait":"80s"}`)
	equal(t, s.get("/v1/tenants/acme/applications/big").pick("status.state", "status.reason"), "PROGRESSING TenantNotReady")
	await(t, "the state's event", func() bool { return len(s.get("/v1/applications?state=PROGRESSING").each("metadata")) == 1 })
	s.do("_.tenant.delete", `{"name":"acme","cascade":true,"wait":"80s"}`)
	equal(t, s.get("/v1/applications").at("items"), "[]")
}
