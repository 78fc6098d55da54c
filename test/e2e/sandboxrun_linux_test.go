package e2e_test

import (
	"fmt"
	"net/http"
	"testing"
)

func TestSandboxedExecutable(t *testing.T) {
	s := serveSandboxes(t)
	ran := s.cli("run", "--sandbox", "-e", "WORD=two words", "--", "sh", "-c", `echo "$WORD" in $PWD; hostname >&2; exit 3`)
	equal(t, ran, outcome{3, "two words in /\n", "sandbox\n"})
	missing := s.cli("run", "--sandbox", "--", program("guest"))
	equal(t, missing.code, 127)
	contains(t, missing.err, "cannot be run in the sandbox", "mounts")

	s.execute("greedy", shell(boxed(`"limits":{"memory":"64Mi"},`), "head -c 300000000 /dev/urandom > /tmp/big"))
	contains(t, s.awaitEnd("greedy").at("message"), "over its memory limit of 64Mi")

	s.execute("gentle", shell(boxed(""), `trap 'echo bye; exit 0' TERM; echo hello; while :; do sleep 0.01; done`))
	s.execute("deaf", shell(boxed("")+`"stopGracePeriod":"100ms",`, `trap '' TERM; echo hello; while :; do sleep 1; done`))
	equal(t, s.firstLine("gentle")+s.firstLine("deaf"), "hellohello")
	left := tracesIn(t, s.DataDir)
	equal(t, s.runVerb("stop", "gentle").pick("state", "exitCode"), "TERMINATED 0")
	contains(t, s.logs("gentle", ""), "bye")
	contains(t, s.runVerb("stop", "deaf").at("message"), "SIGKILL was needed")
	left.awaitGone(t, s.Pid())
}

func TestSandboxedExecutableOutlivesItsWorker(t *testing.T) {
	s := serveSandboxes(t)
	const listens = `"env":[{"name":"HOST","value":"{{addressForServing \"web\"}}"},{"name":"PORT","value":"{{portForServing \"web\"}}"}],`
	status := s.execute("web", spec(boxed(`"outbound":{"allow":["10.9.0.0/24"]},`)+listens+probes(`{"name":"up","tcpProbe":{},"schedule":{"interval":"20ms"}}`), "/guest"))
	equal(t, status.pick("state", "executionType"), "RUNNING SANDBOX")
	s.awaitRun("web", "healthStatus", "HEALTHY")
	call := func(path string) response {
		return s.fetch(http.MethodPost, fmt.Sprintf("http://%s:%s%s", status.at("ports.0.address"), status.at("ports.0.port"), path), "")
	}
	await(t, "its port", func() bool { return call("/do/born").status == http.StatusOK })
	equal(t, call("/do/add"), ok("1"))
	left := tracesIn(t, s.DataDir)
	s.Kill()
	s.start()
	await(t, "its port again", func() bool { return call("/do/born").status == http.StatusOK })
	equal(t, call("/do/add"), ok("2"))
	call("/exit")
	equal(t, s.awaitEnd("web").at("state"), "FINISHED")
	left.awaitGone(t, s.Pid())
}

func TestSandboxKeepsItsTerminalThroughASuspend(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed("", shell(boxed("")+`"terminal":{},`, `/guest & n=0; while read -r line; do echo "line $((n+=1)): $line"; done`), "a")
	for _, line := range []string{"line 1: hello", "line 2: hello"} {
		s.reach("resume", "a")
		c := s.console(nil, "actor", "attach", "a")
		c.press("hello\r")
		c.await(line)
		s.reach("suspend", "a")
	}
}

func TestSandboxKeepsItsTerminalThroughAKillOfItsWorker(t *testing.T) {
	s := serveSandboxes(t)
	s.sandboxed("", shell(boxed("")+`"terminal":{},`, `/guest & n=0; while read -r line; do echo "line $((n+=1)): $line"; done`), "a")
	s.reach("resume", "a")
	for _, line := range []string{"line 1: hello", "line 2: hello", "line 3: hello"} {
		c := s.console(nil, "actor", "attach", "a")
		c.press("hello\r")
		c.await(line)
		must(t, c.cmd.Process.Kill()) // or it would attach again, and take the terminal from the next
		s.Kill()
		s.start()
	}
	s.reach("suspend", "a")
	s.reach("resume", "a")
	c := s.console(nil, "actor", "attach", "a")
	c.press("hello\r")
	c.await("line 4: hello")
	equal(t, s.status("a").at("dataLoss"), "")
}
