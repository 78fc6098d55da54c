package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestARunFromStartToDeletion(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	running := s.execute("job.1", shell("", `echo $$; echo oops >/dev/stderr; `+awaitFlag(flag)+`exit 3`))
	pid := s.firstLine("job.1")
	equal(t, running.pick("state", "healthStatus", "executionType", "executionID", "pid", "exitCode"), "RUNNING HEALTHY PROCESS "+pid+" "+pid+" ")
	raise()
	ended := s.awaitEnd("job.1")
	equal(t, ended.pick("state", "healthStatus", "exitCode", "message"), "FINISHED UNHEALTHY 3 the program exited with code 3")
	started, err := time.Parse(time.RFC3339, ended.at("startupTimestamp"))
	must(t, err)
	finished, err := time.Parse(time.RFC3339, ended.at("finishTimestamp"))
	must(t, err)
	equal(t, finished.After(started), true)
	equal(t, s.states("job.1"), "PENDING STARTING RUNNING FINISHED")

	captured, err := os.ReadFile(ended.at("stdErrFile"))
	must(t, err)
	equal(t, string(captured), "oops\n")
	equal(t, s.runVerb("stop", "job.1").at("state"), "FINISHED")
	s.runVerb("delete", "job.1")
	equal(t, len(s.files("worker/executables/*")), 0)
	equal(t, s.api(http.MethodGet, executables+"job.1/logs", "").status, http.StatusNotFound)
}

// With TestIDETransitions and TestWhatARestartCannotKnowIsUnknown, this takes every
// transition that a worker can cause.
func TestTransitions(t *testing.T) {
	s := serve(t, "--stop-grace-period", "1h")
	const waitsForPeer = `{{portFor "none"}}`
	s.submit("bad", spec("", "echo", "{{"))
	s.submit("missing", spec("", "/no/such/program"))
	s.submit("waits", spec("", "echo", waitsForPeer))
	s.runVerb("stop", "waits")
	s.execute("stopped", spec("", "sleep", "600"))
	equal(t, s.runVerb("stop", "stopped").pick("state", "healthStatus", "exitCode", "exitSignal"), "TERMINATED CAUTION -1 15")

	// It ends by itself, but its child holds out until the stop.
	flag, raise := flagFile(t)
	s.execute("outlived", shell("", `trap "" TERM; sleep 600 & echo $$; `+awaitFlag(flag)))
	leader := doc(s.firstLine("outlived"))
	raise()
	await(t, "the leader to be reaped", func() bool { return !exists("/proc/" + string(leader)) })
	await(t, "the worker to know", func() bool {
		record, _ := os.ReadFile(s.runFolder("outlived") + "/process.jsonl")
		return strings.Contains(string(record), "exit")
	})
	s.do("default.executable.stop", `{"name":"outlived"}`)
	contains(t, s.do("default.executable.stop", `{"name":"outlived","force":true,"wait":"80s"}`).at("executable.status.message"), "code 0, and left processes")

	s.execute("interrupted", spec("", "sleep", "600"))
	s.stop()
	s.start()
	contains(t, s.runStatus("interrupted").at("message"), "shutdown")
	for name, want := range map[string]string{
		"bad":         "PENDING FAILED_TO_START",
		"missing":     "PENDING STARTING FAILED_TO_START",
		"waits":       "PENDING TERMINATED",
		"stopped":     "PENDING STARTING RUNNING STOPPING TERMINATED",
		"outlived":    "PENDING STARTING RUNNING STOPPING FINISHED",
		"interrupted": "PENDING STARTING RUNNING TERMINATED",
	} {
		equal(t, name+": "+s.states(name), name+": "+want)
	}
}

func TestAHundredProgramsThatExitAtOnce(t *testing.T) {
	s := serve(t)
	var creates sync.WaitGroup
	for i := range 100 {
		creates.Go(func() {
			body := fmt.Sprintf(`{"metadata":{"name":"p%d"},"spec":%s}`, i, shell("", fmt.Sprintf(`seq %d; printf e%d >&2; exit %d`, 300*i, i, i)))
			if reply := s.api(http.MethodPost, "/v1/commands/default/executable/create", body); reply.status != http.StatusOK {
				t.Error(reply)
			}
		})
	}
	creates.Wait()
	var numbers []string
	for i := range 100 {
		name := fmt.Sprint("p", i)
		equal(t, s.awaitEnd(name).pick("state", "exitCode"), fmt.Sprint("FINISHED ", i))
		for len(numbers) < 300*i {
			numbers = append(numbers, strconv.Itoa(len(numbers)+1))
		}
		if got := s.logs(name, ""); got != strings.Join(numbers, "\n") {
			t.Fatalf("%s printed %d bytes, which end %q", name, len(got), got[max(0, len(got)-20):])
		}
		equal(t, s.logs(name, "source=stderr"), fmt.Sprint("e", i))
	}
}

func TestStopEndsEveryDescendant(t *testing.T) {
	s := serve(t)
	const daemon = `$(env -i setsid sh -c 'trap "" TERM; echo $$; exec sleep 600 >&- 2>&-' &)`
	s.execute("tree", shell(`"stopGracePeriod":"200ms",`, `trap "" TERM; sleep 600 & echo $$ $! `+daemon+`; wait`))
	s.execute("leaver", shell(`"stopGracePeriod":"200ms",`, `echo `+daemon))
	s.execute("bystander", shell("", `echo $$; exec sleep 600`))
	pids := strings.Fields(s.firstLine("tree"))
	equal(t, len(pids) == 3 && alive(doc(pids[2])), true)
	contains(t, s.runVerb("stop", "tree").pick("state", "message"), "TERMINATED", "SIGKILL was needed after 200ms")
	contains(t, s.awaitEnd("leaver").pick("state", "exitCode", "message"), "FINISHED 0", "left processes")
	for _, pid := range append(pids, s.firstLine("leaver")) {
		equal(t, alive(doc(pid)), false)
	}
	equal(t, alive(doc(s.firstLine("bystander"))), true)
}

func TestARunThatIsStoppedWhileItWaitsIsNeverLaunched(t *testing.T) {
	s := serve(t, "--max-executables", "2")
	trace, _ := flagFile(t)
	s.submit("port", spec("", "touch", trace, `{{if portFor "db"}}`+trace+`{{end}}`))
	contains(t, s.awaitRun("port", "message", "waiting").pick("state", "message"), `PENDING waiting for the port of executable "db"`)
	s.execute("filler", spec("", "sleep", "600"))
	s.submit("room", spec("", "touch", trace))
	contains(t, s.runStatus("room").pick("state", "message"), "PENDING waiting for a worker", "--max-executables")
	s.submit("db", spec(`"ports":[{"name":"sql"}],`, "sleep", "600"))
	for _, name := range []string{"room", "port"} {
		equal(t, s.runVerb("stop", name).pick("state", "pid", "exitCode"), "TERMINATED  ")
	}
	// What both waited for is there now, as a third run shows.
	s.awaitRun("db", "state", "RUNNING")
	s.runVerb("delete", "filler")
	equal(t, s.output("witness", spec("", "echo", `{{portFor "db"}}`)), s.runStatus("db").at("ports.0.port"))
	s.stop()
	equal(t, exists(trace), false)
}

func TestWaitsAndEndedRunsHaveTheirTime(t *testing.T) {
	s := serve(t, "--pending-timeout", "1s", "--executable-ttl", "1s")
	s.execute("stays", spec("", "sleep", "600"))
	s.submit("a", spec("", "echo", `{{portForServing "p"}}{{portFor "b"}}`))
	contains(t, s.execute("b", spec("", "echo", `{{portForServing "p"}}{{portFor "a"}}`)).pick("state", "message"), "FAILED_TO_START gave up after 1s waiting for")
	s.awaitGone(executables + "a")
	s.awaitGone(executables + "b")
	equal(t, s.runStatus("stays").at("state"), "RUNNING")
	equal(t, len(s.files("worker/executables/*")), 1)
}

func TestARunWaitsForAWorkerAndTakesItsNewestSpec(t *testing.T) {
	s := serve(t, "--slots", "0")
	s.submit("job", spec("", "echo", "old"))
	contains(t, s.runStatus("job").pick("state", "message"), "PENDING waiting for a worker")
	s.do("default.executable.update", `{"name":"job","spec":`+spec("", "echo", "new")+`}`)
	s.stop()
	s.Flags = nil
	s.start()
	s.awaitEnd("job")
	equal(t, s.logs("job", ""), "new")

	s.submit("waits", spec("", "echo", `{{portFor "none"}}`))
	s.awaitRun("waits", "message", "waiting")
	s.do("default.executable.update", `{"name":"waits","spec":`+spec("", "echo", "mended")+`}`)
	equal(t, s.logs("waits", "follow"), "mended")
}

func TestARunThatNoWorkerSuitsHoldsUpNoOther(t *testing.T) {
	s := serveWorkers(t)
	s.submit("choosy", spec(`"workerSelector":{"matchLabels":{"name":"none"}},`, "true"))
	s.submit("job", spec("", "true"))
	s.worker("w")
	equal(t, s.awaitEnd("job").at("state"), "FINISHED")
	equal(t, s.runStatus("choosy").at("state"), "PENDING")
}

func TestCreationIsRefusedDuringShutdown(t *testing.T) {
	s := serve(t, "--stop-grace-period", "1h")
	flag, raise := flagFile(t)
	s.execute("slow", shell("", `trap 'echo leaving; `+strings.ReplaceAll(awaitFlag(flag), "'", `"`)+`exit' TERM; echo up; sleep 600 & wait`))
	s.firstLine("slow")
	stopped := make(chan error, 1)
	go func() { stopped <- s.Stop() }()
	await(t, "the shutdown", func() bool { return strings.Contains(s.logs("slow", ""), "leaving") })
	refused := s.request("roost.cmd.default.executable.create", `{"metadata":{"name":"late"},"spec":`+spec("", "true")+`}`)
	raise()
	must(t, <-stopped)
	contains(t, refused.pick("error.code", "error.message"), "UNAVAILABLE the server is shutting down")
}
