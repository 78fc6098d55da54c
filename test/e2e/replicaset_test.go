package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

const replicaSets = "/v1/tenants/default/replicasets/"

// replicate creates a set, and returns its status once that is STEADY. More is further fields of its spec.
func (s *server) replicate(name, more, executable string) doc {
	s.t.Helper()
	return doc(s.do("default.replicaset.create", fmt.Sprintf(
		`{"metadata":{"name":%q},"wait":"80s","spec":{%s"template":{"labels":{"tier":"web"},"spec":%s}}}`, name, more, executable)).at("replicaset.status"))
}

func (s *server) scale(name string, replicas int) doc {
	s.t.Helper()
	return doc(s.do("default.replicaset.scale", fmt.Sprintf(`{"name":%q,"replicas":%d,"wait":"80s"}`, name, replicas)).at("replicaset.status"))
}

func (s *server) awaitSet(name, path, value string) (status doc) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%s of %s to be %s", path, name, value), func() bool {
		status = doc(s.get(replicaSets + name).at("status"))
		return status.at(path) == value
	})
	return status
}

// replicas has the given parts of each replica, sorted.
func (s *server) replicas(set string, paths ...string) (each []string) {
	s.t.Helper()
	list := s.get(executables + "?labelSelector=tier=web,replicaset=" + set)
	for i := range list.each("metadata") {
		each = append(each, doc(list.at(fmt.Sprint("items.", i))).pick(paths...))
	}
	slices.Sort(each)
	return each
}

func TestAReplicaSetScales(t *testing.T) {
	s := serve(t)
	counts := []string{"healthStatus", "observedReplicas", "runningReplicas"}
	equal(t, s.replicate("web", `"replicas":3,`, shell("", "echo {{.Replica}}; exec sleep 600")).pick(counts...), "HEALTHY 3 3")
	var pids []string
	for _, replica := range s.replicas("web", "status.replica.number", "metadata.name", "status.pid") {
		words := strings.Fields(replica)
		equal(t, s.firstLine(words[1]), words[0])
		contains(t, s.get(executables+words[1]).at("metadata.annotations"), `/display-name":"web-`+words[0], `/replica-state":"active"`)
		pids = append(pids, words[2])
	}
	equal(t, s.scale("web", 1).pick(counts...), "HEALTHY 1 1")
	equal(t, fmt.Sprint(alive(doc(pids[0])), alive(doc(pids[1])), alive(doc(pids[2]))), "true false false")

	// A new template reaches only new replicas, which take the free numbers.
	s.do("default.replicaset.update", `{"name":"web","spec":{"stopOnScaleDown":true,"template":{"labels":{"tier":"web"},"spec":`+spec("", "sleep", "601")+`}}}`)
	s.Kill()
	s.start()
	s.scale("web", 2)
	equal(t, fmt.Sprint(s.replicas("web", "status.replica.number", "spec.executablePath")), "[1 sh 2 sleep]")
	equal(t, s.scale("web", 0).pick(counts...), "HEALTHY 0 0")
	equal(t, fmt.Sprint(s.replicas("web", "status.state", "status.replica.inactive")), "[TERMINATED true TERMINATED true]")

	equal(t, s.cli("replicaset", "scale", "web", "120").code, 0)
	equal(t, s.get(replicaSets+"web").at("status.runningReplicas"), "120")
	equal(t, s.cli("replicaset", "delete", "--yes", "web").code, 0)
	equal(t, fmt.Sprint(s.replicas("web"), s.files("worker/executables/*")), "[] []")
}

func TestRestartsBackOffAndAreCounted(t *testing.T) {
	s := serve(t)
	const quickly = `"restartBackoff":{"initial":"20ms","max":"1h"},`
	s.replicate("never", quickly, shell("", "exit 1"))
	s.replicate("done", quickly+`"restartPolicy":"OnFailure",`, shell("", "exit 0"))
	flag, raise := flagFile(t)
	s.replicate("flaky", quickly+`"restartPolicy":"OnFailure",`, shell("", "test -e "+flag+" && exec sleep 600; echo no flag; exit 1"))
	await(t, "restarts", func() bool { return s.get(replicaSets+"flaky").number("status.restarts") >= 4 })
	raise()
	await(t, "a run that lasts", func() bool {
		return slices.ContainsFunc(s.get(executables+"?state=RUNNING").each("status.pid"), func(pid string) bool {
			command, _ := os.ReadFile("/proc/" + pid + "/comm")
			return string(command) == "sleep\n"
		})
	})
	restarts := s.get(replicaSets + "flaky").number("status.restarts")

	// Only the run before is kept, with its logs.
	want := fmt.Sprintf("[FINISHED %d RUNNING %d]", restarts-1, restarts)
	await(t, want, func() bool { return fmt.Sprint(s.replicas("flaky", "status.state", "status.replica.restarts")) == want })
	equal(t, s.logs(strings.Fields(s.replicas("flaky", "status.state", "metadata.name")[0])[1], ""), "no flag")

	// By the log's own times, each wait is at least twice the one before.
	changes := s.get("/v1/changes?after=0&kind=executable")
	var ended time.Time
	least := 20 * time.Millisecond
	for i, change := range changes.each("type") {
		if item := doc(changes.at(fmt.Sprint("items.", i))); strings.HasPrefix(item.at("name"), "flaky") {
			at, _ := time.Parse(time.RFC3339, item.at("time"))
			if change == "ExecutableFinished" {
				ended, _ = time.Parse(time.RFC3339, item.at("object.status.finishTimestamp"))
			} else if change == "ExecutableCreated" && !ended.IsZero() {
				equal(t, at.Sub(ended) >= least, true)
				least *= 2
			}
		}
	}
	equal(t, least, 20*time.Millisecond<<restarts)
	contains(t, s.awaitSet("never", "finishedReplicas", "1").pick("restarts", "healthStatus", "message"), "0 UNHEALTHY never-", "exited with code 1")
	equal(t, s.awaitSet("done", "finishedReplicas", "1").at("restarts"), "0")
}

func TestReplicasComeBackAfterAShutdown(t *testing.T) {
	s := serve(t)
	s.replicate("web", `"replicas":2,`, spec("", "sleep", "600"))
	before := s.replicas("web", "status.pid")
	s.stop()
	equal(t, alive(doc(before[0])) || alive(doc(before[1])), false)
	s.start()
	s.awaitSet("web", "restarts", "2")
	await(t, "both to run", func() bool {
		return fmt.Sprint(s.replicas("web", "status.state", "status.replica.number")) == "[RUNNING 1 RUNNING 2 TERMINATED 1 TERMINATED 2]"
	})
}

func TestTheServicesExample(t *testing.T) {
	s := serveWith(t, []string{"PATH=" + bin + ":" + os.Getenv("PATH")})
	equal(t, s.cli("apply", "-f", "../../docs/examples/services.yaml").code, 0)
	s.awaitSet("clients", "healthyReplicas", "2")
	await(t, "the server to be healthy", func() bool { return s.runStatus("web").at("healthStatus") == "HEALTHY" })
	client := s.get(executables + "?labelSelector=replicaset=clients").at("items.0.metadata.name")
	contains(t, s.firstLine(client), "would call http://localhost:"+s.runStatus("web").at("ports.0.port"))
}
