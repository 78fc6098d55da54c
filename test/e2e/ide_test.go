package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

const project = `{"type":"project","project_path":"/p/app.csproj"}`

func TestAnIDERunsAProgram(t *testing.T) {
	mock := newIDE(t, true)
	s := serveWith(t, mock.env())
	flag, raise := flagFile(t)
	const bare = `"ambientEnvironment":{"behavior":"DoNotInherit"},"env":[{"name":"EMPTY"},{"name":"WHO","value":"{{.Name}}"}],`
	running := s.inIDE("app", bare, project, "80s", `echo $$; echo !$WHO; `+awaitFlag(flag)+`exit 9`)
	equal(t, running.pick("state", "executionType", "executionID", "pid"), "RUNNING IDE s1 "+s.firstLine("app"))
	requests := mock.seen("")
	equal(t, requests[0]+"|"+requests[1], "GET /info |GET /run_session/notify?api-version=2024-04-23 ")
	contains(t, requests[2], `PUT /run_session?api-version=2024-04-23 {"launch_configurations":[`+project+`],"env":[{"name":"EMPTY","value":""},{"name":"WHO","value":"app"}],"args":["-c",`)

	mock.notify("s1", "somethingNew", `,"x":1`)
	mock.notify("other", "sessionTerminated", "")
	mock.notify("s1", "sessionMessage", `,"level":"error","message":"hot reload failed","code":"E1"`)
	mock.notify("s1", "processRestarted", `,"pid":4194400`)
	s.awaitRun("app", "pid", "4194400")
	raise()
	equal(t, s.awaitEnd("app").pick("state", "exitCode"), "FINISHED 9")
	equal(t, s.logs("app", "source=stderr"), "!app")
	contains(t, s.logs("app", "source=system"), "the IDE says (error): E1: hot reload failed")

	s.inIDE("second", "", project, "80s", "exec sleep 600")
	equal(t, s.runVerb("stop", "second").pick("state", "exitCode"), "TERMINATED ")
	equal(t, fmt.Sprint(len(mock.seen("GET")), mock.seen("DELETE")), "2 [DELETE /run_session/s2?api-version=2024-04-23 ]")
}

func TestIDETransitions(t *testing.T) {
	mock := newIDE(t, false)
	s := serveWith(t, mock.env())
	const fallback = `"fallbackExecutionTypes":["PROCESS"],`
	equal(t, s.inIDE("quick", fallback, `{"type":"project","quick":true}`, "80s", "echo all; exit 4").pick("state", "executionType", "exitCode"), "FINISHED IDE 4")
	equal(t, s.states("quick")+" "+s.logs("quick", ""), "PENDING STARTING FINISHED all")

	s.inIDE("stuck", "", `{"type":"project","delete":500}`, "80s", "exec sleep 600")
	contains(t, s.runVerb("stop", "stuck").at("message"), "could not be stopped: the IDE answered 500")
	equal(t, s.states("stuck"), "PENDING STARTING RUNNING STOPPING UNKNOWN")
	s.inIDE("forgotten", "", `{"type":"project","delete":204}`, "80s", "exec sleep 600")
	equal(t, s.runVerb("stop", "forgotten").at("state"), "TERMINATED")
}

func TestFallbacksGetTheSameSettings(t *testing.T) {
	mock := newIDE(t, false)
	s := serveWith(t, mock.env())
	count := 0
	fallsBack := func(configuration, cause string) (port string) {
		t.Helper()
		count++
		name := fmt.Sprint("r", count)
		status := s.inIDE(name, `"fallbackExecutionTypes":["Process"],"env":[{"name":"P","value":"{{portForServing \"p\"}}"}],`, configuration, "80s", `echo $P {{portForServing "p"}}`)
		port = status.at("ports.0.port")
		equal(t, status.at("executionType")+" "+s.logs(name, "follow=true"), "PROCESS "+port+" "+port)
		contains(t, s.logs(name, "source=system"), "IDE failed: "+cause)
		return port
	}
	mock.change(func() { mock.protocols = `"1999-01-01"` })
	fallsBack(project, "the IDE speaks the protocols")
	mock.change(func() { mock.protocols, mock.deaf = `"2025-10-01"`, true })
	fallsBack(project, "the IDE's notifications cannot be subscribed to")
	mock.change(func() { mock.deaf = false })
	fallsBack(`{"type":"python"}`, "no launch configuration has a type that the IDE supports")
	fallsBack(`{"type":`, "the annotation")
	port := fallsBack(`{"type":"project","refuse":true}`, "the IDE answered 400 Bad Request: NotFound: no such project (see the log)")
	contains(t, mock.seen("PUT")[0], `{"name":"P","value":"`+port+`"}`, `"echo $P `+port+`"`)
	fallsBack(`{"type":"project","stillborn":true}`, "the IDE ended the session before")

	both := s.execute("both", spec(`"fallbackExecutionTypes":["IDE"],`, "/no/such"))
	contains(t, both.pick("state", "message"), "FAILED_TO_START PROCESS failed: the program /no/such does not exist; IDE failed: the annotation")
}

func TestWithoutAnIDEItsTypeIsUnavailable(t *testing.T) {
	s := serveWith(t, []string{"DEBUG_SESSION_PORT="})
	contains(t, s.inIDE("app", "", project, "80s", "true").pick("state", "message"), "FAILED_TO_START the worker has no IDE")
}

func TestTheIDEsNoticesAreSubscribedToAgain(t *testing.T) {
	mock := newIDE(t, false)
	s := serveWith(t, mock.env(), "--ide-timeout", "4s")
	s.inIDE("app", "", project, "80s", "exec sleep 600")
	for i, fault := range []string{"{not json", `{"notification_type":"serviceLogs"}`} {
		mock.send(fault)
		await(t, "a new subscription", func() bool { return len(mock.seen("GET /run_session/notify")) == i+2 })
		await(t, "notices to arrive", func() bool {
			mock.notify("s1", "serviceLogs", fmt.Sprintf(`,"log_message":"after %d"`, i))
			return strings.Contains(s.logs("app", ""), fmt.Sprint("after ", i))
		})
	}
	equal(t, s.runStatus("app").at("state"), "RUNNING")
	mock.change(func() {
		mock.deaf = true
		_ = mock.socket.CloseNow()
	})
	contains(t, s.awaitEnd("app").pick("state", "message"), "UNKNOWN the IDE could not be reached for 4s")
}

func TestAStopCallsOffTheFallbacks(t *testing.T) {
	mock := newIDE(t, false)
	s := serveWith(t, mock.env())
	trace, _ := flagFile(t)
	s.inIDE("app", `"fallbackExecutionTypes":["PROCESS"],`, `{"type":"project","hang":true}`, "", "touch "+trace)
	await(t, "the IDE to be asked", func() bool { return len(mock.seen("PUT")) == 1 })
	contains(t, s.runVerb("stop", "app").pick("state", "message"), "FAILED_TO_START stopped before it could be launched")
	equal(t, exists(trace), false)
}
