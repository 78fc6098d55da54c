package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestKillLeavesRunsToBeAdopted(t *testing.T) {
	s := serve(t, "--stop-grace-period", "1h")
	whileDown, raiseWhileDown := flagFile(t)
	later, raiseLater := flagFile(t)
	healthy, raiseHealthy := flagFile(t)
	probe := probes(`{"name":"p","executableProbe":{"executableTemplate":` + shell("", `test -e "$FLAG"`) + `},` + often + `}`)
	envFile := writeFile(t, "env", "FLAG="+healthy)
	// It prints more than a pipe holds while nobody reads.
	talker := s.execute("talker", shell(fmt.Sprintf(`"envFiles":[%q],`, envFile)+probe, awaitFlag(whileDown)+`seq 50000; `+awaitFlag(later)+`exit 7`))
	quitter := s.execute("quitter", shell("", awaitFlag(whileDown)))
	sleeper := s.execute("sleeper", shell("", `echo $(env -i setsid sh -c 'echo $$; exec sleep 600 >&-' &); exec sleep 600`))
	stubborn := s.execute("stubborn", shell("", `trap "" TERM; echo up; exec sleep 600`))
	shellRun := s.execute("terminal", shell(`"terminal":{},"stopGracePeriod":"0s",`, `trap "" HUP; exec sleep 600`))
	daemon := s.firstLine("sleeper")
	s.firstLine("stubborn")
	s.do("default.executable.stop", `{"name":"stubborn"}`)

	s.Kill()
	raiseWhileDown()
	must(t, os.Remove(envFile))
	await(t, "a program to end unwatched", func() bool { return !alive(doc(quitter.at("pid"))) })
	s.Flags = []string{"--stop-grace-period", "100ms"}
	s.start()

	contains(t, s.awaitEnd("quitter").pick("state", "exitCode", "message"), "FINISHED  the program ended while its worker was down")
	equal(t, s.awaitEnd("stubborn").at("state"), "TERMINATED")
	s.awaitEnd("terminal")
	equal(t, exists(shellRun.at("terminalSocketPath")), false)
	raiseHealthy()
	await(t, "the probes to go on", func() bool { return s.runStatus("talker").at("healthStatus") == "HEALTHY" })
	equal(t, s.runStatus("talker").pick("state", "pid"), "RUNNING "+talker.at("pid"))
	raiseLater()
	equal(t, s.logs("talker", "follow=true&skip=49999&lineNumbers=true"), "50000 50000")
	// Before Linux 6.15 the code of a process that is not our child may be gone.
	if ended := s.runStatus("talker").pick("state", "exitCode"); ended != "FINISHED 7" && ended != "FINISHED " {
		t.Errorf("it is %s", ended)
	}
	equal(t, alive(doc(daemon)), true)
	equal(t, s.runVerb("stop", "sleeper").at("state"), "TERMINATED")
	for _, pid := range []string{daemon, sleeper.at("pid"), stubborn.at("pid"), shellRun.at("pid")} {
		equal(t, alive(doc(pid)), false)
	}
}

func TestKillAmidLaunchesDoublesNoProgram(t *testing.T) {
	s := serve(t)
	dir := t.TempDir()
	for round := range *crashes {
		var creates sync.WaitGroup
		for i := range 40 {
			name := fmt.Sprintf("r%d-%d", round, i)
			body := fmt.Sprintf(`{"metadata":{"name":%q},"spec":%s}`, name, shell("", fmt.Sprintf(`echo $$ >>'%s/%s'; exec sleep 600`, dir, []string{name, "{{.Name}}"}[i%2])))
			creates.Go(func() { s.api(http.MethodPost, "/v1/commands/default/executable/create", body) })
		}
		await(t, "some to be launched", func() bool {
			traces, _ := filepath.Glob(fmt.Sprintf("%s/r%d-*", dir, round))
			return len(traces) > round%10
		})
		s.Kill()
		creates.Wait()
		s.start()
	}
	var pids []doc
	for _, name := range s.get(executables).each("metadata.name") {
		var trace []byte
		await(t, name+" to run", func() bool {
			trace, _ = os.ReadFile(filepath.Join(dir, name))
			state := s.runStatus(name).at("state")
			return state == "RUNNING" && len(trace) > 0 || state == "UNKNOWN"
		})
		// One is lost only if the kill came between its record and its fork.
		equal(t, name+" "+strings.TrimSpace(string(trace)), name+" "+s.runStatus(name).at("pid"))
		pids = append(pids, doc(s.runStatus(name).at("pid")))
	}
	s.stop()
	traces, err := os.ReadDir(dir)
	must(t, err)
	equal(t, len(traces) > 0 && len(traces) <= len(pids), true)
	for _, pid := range pids {
		equal(t, pid != "" && alive(pid), false)
	}
}

func TestWhatARestartCannotKnowIsUnknown(t *testing.T) {
	mock := newIDE(t, false)
	s := serveWith(t, mock.env())
	flag, raise := flagFile(t)
	defer raise()
	s.execute("forgotten", shell("", awaitFlag(flag)))
	s.inIDE("session", "", `{"type":"project"}`, "", "echo $$; exec sleep 600")
	pid := s.firstLine("session")
	s.inIDE("unanswered", "", `{"type":"project","hang":true}`, "", "true")
	await(t, "the IDE to be asked", func() bool { return len(mock.seen("PUT")) == 2 })
	s.awaitRun("session", "state", "RUNNING")
	folder := s.runFolder("forgotten")
	s.Kill()
	must(t, os.RemoveAll(folder))
	s.start()
	contains(t, s.awaitEnd("forgotten").pick("state", "finishTimestamp", "message"), "UNKNOWN  the worker has no record")
	contains(t, s.awaitEnd("unanswered").at("message"), "the IDE may be running it")
	contains(t, s.awaitEnd("session").pick("state", "message"), "TERMINATED the program lost its connection to the IDE")
	equal(t, s.states("forgotten"), "PENDING STARTING RUNNING UNKNOWN")
	equal(t, s.states("unanswered"), "PENDING STARTING UNKNOWN")
	equal(t, len(mock.seen("PUT")), 2)
	equal(t, len(mock.seen("DELETE")), 1)
	await(t, "the IDE to end it", func() bool { return !alive(doc(pid)) })
}
