package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRunIsAsTheProgramItself(t *testing.T) {
	s := serve(t)
	here, err := os.Getwd()
	must(t, err)
	equal(t, s.cli("run", "-e", "A=b=c", "--", "sh", "-c", `pwd; printf '%s\0\377' "$A$1"; printf oops >&2; exit 42`, "", "; $(x)"), outcome{42, here + "\nb=c; $(x)\x00\xff", "oops"})
	equal(t, s.cli("run", "--literal", "echo", "-t", "{{.ID}}"), outcome{0, "-t {{.ID}}\n", ""})
	equal(t, s.cli("run", "sh", "-c", "kill -9 $$").code, 137)
	equal(t, s.cli("run", "--terminal", "--", "sh", "-c", "test -t 1 && echo yes; exit 2"), outcome{2, "yes\r\n", ""})
	piped := s.run([]string{"ROOST_DATA_DIR=" + s.DataDir}, "a b", program("roost"), "run", "--terminal", "--", "sh", "-c", `set -- $(cat); exec <&- >&- 2>&-; sleep 0.1; echo " $# words" >/dev/tty`)
	equal(t, piped, outcome{0, "a b 2 words\r\n", ""})
	equal(t, s.cli("apply", "-f", writeFile(t, "m.yaml", "{kind: Executable, metadata: {name: m}, spec: {executablePath: no-such}}")).code, 1)
	for _, flags := range [][]string{{"run"}, {"run", "--terminal"}} {
		missing := s.cli(append(flags, "./no such")...)
		equal(t, missing.code, 127)
		contains(t, missing.err, filepath.Join(here, "no such")+" does not exist")
	}
	equal(t, s.cli("run", "-t", "nobody", "true").code, 125)
	equal(t, s.cli("run").code, 2)
	equal(t, s.cli("exe", "create", "bad", "--", "no-such").code, 1)

	s.output("both", shell("", "seq 3; echo oops >&2"))
	equal(t, s.cli("exe", "logs", "both", "-n", "1"), outcome{0, "3\n", "oops\n"})
}

func TestRunPassesOnCtrlC(t *testing.T) {
	s := serve(t, "--stop-grace-period", "1h")
	// The shell hears of it only once its child has.
	gentle := s.console(nil, "run", "--name", "gentle", "sh", "-c", `trap 'echo cleaned up; exit 9' INT; sh -c 'echo started; exec sleep 600'`)
	gentle.await("started")
	gentle.press("\x03")
	equal(t, gentle.exitCode(), 9)
	gentle.await("cleaned up")
	equal(t, s.runStatus("gentle").at("state"), "TERMINATED")

	deaf := s.console(nil, "run", "--name", "deaf", "sh", "-c", `trap "" INT; echo started; exec sleep 600`)
	deaf.await("started")
	deaf.press("\x03")
	s.awaitRun("deaf", "state", "STOPPING")
	deaf.press("\x03")
	equal(t, deaf.exitCode(), 137)

	waiting := s.console(nil, "run", "echo", `{{portFor "db"}}`)
	waiting.await(`waiting for the port of executable "db"`)
	waiting.press("\x03")
	equal(t, waiting.exitCode(), 130)
}

func TestRunStopsAProgramWhoseReaderHasGone(t *testing.T) {
	s := serve(t)
	piped := s.run([]string{"ROOST_DATA_DIR=" + s.DataDir}, "", "sh", "-c", `"$0" run --name talker -- sh -c 'while echo y; do sleep 0.01; done' | head -n 1`, program("roost"))
	equal(t, piped, outcome{0, "y\n", ""})
	equal(t, s.awaitEnd("talker").at("state"), "TERMINATED")
}

func TestRunRidesThroughAKillOfTheServer(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	done := make(chan outcome, 1)
	go func() {
		done <- s.cli("run", "--name", "job", "sh", "-c", "echo before; "+awaitFlag(flag)+"echo after")
	}()
	await(t, "the run", func() bool { return len(s.get(executables).each("metadata.name")) == 1 })
	s.firstLine("job")
	s.Kill()
	s.start()
	s.awaitRun("job", "state", "RUNNING")
	raise()
	// Before Linux 6.15 the code of an adopted program may be gone.
	if got := <-done; got.out != "before\nafter\n" || got.code != 0 && !strings.Contains(got.err, "exit code is not known") {
		t.Errorf("got %+v", got)
	}
}

func TestApplyUpdatesWhatCanChange(t *testing.T) {
	s := serve(t)
	apply := func(replicas int, seconds, stop string) outcome {
		return s.cli("apply", "-f", writeFile(t, "m.yaml", fmt.Sprintf(`
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: %d
  template: {spec: {executablePath: sleep, args: [600]}}
---
kind: Executable
metadata: {name: job}
spec: {executablePath: sleep, args: [%s], stop: %s}
`, replicas, seconds, stop)))
	}
	equal(t, apply(1, "600", "false").out, "executable \"default/job\" created\nreplicaset \"default/web\" created\n")
	s.awaitRun("job", "state", "RUNNING")
	equal(t, apply(2, "600", "false").out, "executable \"default/job\" unchanged\nreplicaset \"default/web\" updated\n")
	s.awaitSet("web", "runningReplicas", "2")
	contains(t, apply(2, "601", "false").err, "a run is never restarted")
	equal(t, s.cli("apply", "-f", writeFile(t, "again.yaml", s.cli("exe", "get", "job", "-o", "yaml").out)).out, "executable \"default/job\" unchanged\n")
	equal(t, apply(2, "600", "true").code, 0)
	equal(t, s.awaitEnd("job").at("state"), "TERMINATED")
}

func TestRunFailsIfOutputIsLost(t *testing.T) {
	s := serve(t)
	// Its log becomes a file that takes nothing.
	lossy := s.cli("run", "sh", "-c", `pipe=$(readlink /proc/$$/fd/1); ln -sf /no/such/file "${pipe%pipe}0.log"; echo four`)
	equal(t, lossy.code, 125)
	contains(t, lossy.err, "5 bytes of its output are lost")
}
