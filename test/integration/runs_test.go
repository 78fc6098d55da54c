package integration_test

import (
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// waitsForPort is the fields of a spec that keep a run PENDING until its worker says otherwise.
const waitsForPort = `"envFiles":["e"]`

func createRun(name, fields string) string {
	if fields == "waits" {
		fields = waitsForPort
	}
	return `{"metadata":{"name":"` + name + `"},"spec":{` + strings.TrimPrefix(fields+`,"executablePath":"x"`, ",") + `}}`
}

// runName takes SET#NUMBER for the active replica of that number.
func (b *fixture) runName(word string) string {
	if set, number, isReplica := strings.Cut(word, "#"); isReplica {
		word = "none"
		b.read(func(s views.State) {
			for _, run := range s.Replicas(kinds.ReplicaSet.Ref("acme", set), views.KeptReplicas) {
				if replica := run.GetStatus().GetReplica(); strconv.FormatUint(replica.GetNumber(), 10) == number && replica.Active() {
					word = run.GetMetadata().GetName()
				}
			}
		})
	}
	if word == "leaving" {
		b.read(func(s views.State) {
			for _, run := range s.ExecutablesOn("w") {
				if run.GetStatus().GetReplica().GetInactive() {
					word = run.GetMetadata().GetName()
				}
			}
		})
	}
	return word
}

func (b *fixture) executable(name string) (run *v1.Executable) {
	b.read(func(s views.State) { run = s.Executable("acme", name) })
	return run
}

var runOutcomes = []string{"waiting", "starting", "started", "failed", "exit0", "exit3", "stopped", "lost", "sick", "released"}

// reportRun sends a worker's report on a run, for an attempt that many before the current one.
func (b *fixture) reportRun(name, outcome string, behind uint64) error {
	run := b.executable(name)
	request := &v1.ReportExecutableRequest{Name: name, Uid: run.GetMetadata().GetUid(), Attempt: run.GetStatus().GetAttempt() - behind}
	exited := func(code int32, stopped bool) {
		report := &v1.ReportExecutableRequest_Exited{Ending: &v1.Ending{ExitCode: &code}, Stopped: stopped}
		request.Outcome = &v1.ReportExecutableRequest_Exited_{Exited: report}
	}
	switch outcome {
	case "waiting":
		request.Outcome = &v1.ReportExecutableRequest_Waiting{Waiting: &v1.ExecutableWaiting{Message: "waiting for db"}}
	case "starting":
		request.Outcome = &v1.ReportExecutableRequest_Starting{Starting: &v1.ExecutableStarting{}}
	case "started":
		request.Outcome = &v1.ReportExecutableRequest_Started{Started: &v1.Launch{Pid: 7}}
	case "failed":
		request.Outcome = &v1.ReportExecutableRequest_FailedToStart{FailedToStart: &v1.Ending{}}
	case "exit0", "exit3":
		exited(int32(outcome[4]-'0'), false)
	case "stopped":
		exited(-1, true)
	case "lost":
		request.Outcome = &v1.ReportExecutableRequest_Lost{Lost: &v1.Ending{}}
	case "sick":
		request.Outcome = &v1.ReportExecutableRequest_Probed{Probed: &v1.ProbeResults{HealthStatus: v1.Health_UNHEALTHY}}
	case "released":
		request.Outcome = &v1.ReportExecutableRequest_Released_{Released: &v1.ReportExecutableRequest_Released{}}
	}
	return b.send("acme", kinds.Executable, subjects.Report, request)
}

// sendNamed sends a verb that takes only a name. Reconcile is a set's, and the others a run's.
func (b *fixture) sendNamed(verb subjects.Verb, name string) error {
	if verb == subjects.Reconcile {
		return b.send("acme", kinds.ReplicaSet, verb, &v1.ReconcileReplicaSetRequest{Name: name})
	}
	return b.send("acme", kinds.Executable, verb, map[subjects.Verb]proto.Message{
		subjects.Place: &v1.PlaceExecutableRequest{Name: name}, subjects.Expire: &v1.ExpireExecutableRequest{Name: name},
		subjects.Stop: &v1.StopExecutableRequest{Name: name}, subjects.Delete: &v1.DeleteExecutableRequest{Name: name},
	}[verb])
}

func (b *fixture) showRun(name string) string {
	status := b.executable(name).GetStatus()
	text := fmt.Sprint(status.GetState(), " ", status.GetHealthStatus())
	if status != nil && status.ExitCode != nil {
		text += fmt.Sprint(" code=", status.GetExitCode())
	}
	if replica := status.GetReplica(); replica != nil {
		text += fmt.Sprint(" restarts=", replica.GetRestarts())
	}
	return text
}

func (b *fixture) showSet(name string) (text string) {
	b.read(func(s views.State) {
		status := s.ReplicaSet("acme", name).GetStatus()
		text = fmt.Sprintf("%s %s observed=%d running=%d failed=%d finished=%d restarts=%d", status.GetState(), status.GetHealthStatus(),
			status.GetObservedReplicas(), status.GetRunningReplicas(),
			status.GetFailedReplicas(), status.GetFinishedReplicas(), status.GetRestarts())
	})
	return text
}

func (b *fixture) drawRunStep(t *rapid.T) step {
	word := rapid.SampledFrom([]string{"a", "b", "s#1", "s#2", "s#3", "leaving"}).Draw(t, "run")
	request := func(subject, body string) step { return b.requestStep("acme."+subject, "", body) }
	switch rapid.IntRange(0, 11).Draw(t, "run step") {
	case 0:
		return request("executable.create", createRun(word[:1], rapid.SampledFrom([]string{"", "waits", `"stop":true`}).Draw(t, "fields")))
	case 1:
		return request("executable.update", createRun(word[:1], rapid.SampledFrom([]string{"", "waits", `"stop":true`}).Draw(t, "fields")))
	case 2, 3:
		verb := rapid.SampledFrom([]subjects.Verb{subjects.Stop, subjects.Delete, subjects.Place, subjects.Expire}).Draw(t, "verb")
		return func() string { return errorCode(b.sendNamed(verb, b.runName(word))) }
	case 4:
		return request(rapid.SampledFrom([]string{"replicaset.create", "replicaset.update"}).Draw(t, "verb"), fmt.Sprintf(
			`{"metadata":{"name":"s"},"spec":{"replicas":%d,"stopOnScaleDown":%t,"restartPolicy":"ALWAYS",`+
				`"restartBackoff":{"initial":"1ms"},"template":{"spec":{"executablePath":"x"}}}}`,
			rapid.IntRange(0, 4).Draw(t, "replicas"), rapid.Bool().Draw(t, "keep")))
	case 5:
		if rapid.IntRange(0, 3).Draw(t, "rarely") == 0 {
			return request("replicaset.delete", `{"name":"s"}`)
		}
		fallthrough
	case 6, 7:
		return func() string { return errorCode(b.sendNamed(subjects.Reconcile, "s")) }
	default:
		outcome := rapid.SampledFrom(runOutcomes).Draw(t, "outcome")
		return func() string { return errorCode(b.reportRun(b.runName(word), outcome, 0)) }
	}
}
