package launch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/sandbox"
)

var errBroken = errors.New("it is broken")

func TestAFallbackGetsTheSameSettingsAndSaysWhatFailed(t *testing.T) {
	m := newFakeMachine()
	m.ide.failure = errBroken
	l := m.launcher()
	input := inputFor(t, l, asIDE, asProcess, asSandbox)
	input.Spec.Args = []string{`{{portForServing "web"}}`}
	run := start(t, l, input)

	equal(t, "type", run.Launch().GetExecutionType(), asProcess)
	equal(t, "id", run.Launch().GetExecutionId(), "fake")
	equal(t, "message", run.Launch().GetMessage(), "started as PROCESS, after IDE failed: it is broken")
	equal(t, "system log", string(input.Logs.System.Last(100, 0)), "IDE failed: it is broken\n")
	equal(t, "port", m.process.given[0].args[0], m.ide.given[0].args[0])
	equal(t, "starts of the last type", len(m.sandbox.given), 0)
}

func TestAFallbackOutOfASandboxIsResolvedAgain(t *testing.T) {
	t.Setenv("OF_THE_WORKER", "ambient")
	m := newFakeMachine()
	m.sandbox.failure = errBroken
	l := m.launcher()
	input := inputFor(t, l, asSandbox, asProcess)
	input.Serves = true
	input.Paths = []Path{{Variable: "DATA", Host: "/worker/data", Inside: "/data"}}
	input.Env = []*v1.EnvVar{{Name: "ROOST_ACTOR", Value: "a"}}
	run := start(t, l, input)

	port := fmt.Sprint(run.Launch().GetPorts()[0].GetPort())
	for name, want := range map[string]struct{ inside, outside string }{
		"DATA":          {"/data", "/worker/data"},
		"HOST":          {"0.0.0.0", "127.0.0.1"},
		"PORT":          {"8080", port},
		"OF_THE_WORKER": {"", "ambient"},
		"ROOST_ACTOR":   {"", "a"},
	} {
		equal(t, name+" in the sandbox", m.sandbox.given[0].env[name].value, want.inside)
		equal(t, name+" on the host", m.process.given[0].env[name].value, want.outside)
	}
	equal(t, "sandboxed", run.Sandboxed(), false)
	equal(t, "reserved ports", reservedPorts(l), 1)
}

func TestWhatRulesOutAFallback(t *testing.T) {
	for name, arrange := range map[string]func(first *fakeDriver, input *Input, cancel func()){
		"the driver":        func(first *fakeDriver, _ *Input, _ func()) { first.noFallback = true },
		"memory to restore": func(_ *fakeDriver, input *Input, _ func()) { input.Memory = "checkpoint" },
		"a cancelled start": func(_ *fakeDriver, _ *Input, cancel func()) { cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			m := newFakeMachine()
			m.sandbox.failure = errBroken
			l := m.launcher()
			input := inputFor(t, l, asSandbox, asProcess)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			arrange(m.sandbox, &input, cancel)
			if err := prepare(t, l, input).Start(ctx); !errors.Is(err, errBroken) {
				t.Errorf("the error is %v", err)
			}
			equal(t, "starts of the fallback", len(m.process.given), 0)
		})
	}
}

func TestOnlyAWorkerWithoutSandboxesFallsBackFromOne(t *testing.T) {
	equal(t, "with a runtime", (&sandboxDriver{runtime: &sandbox.Runtime{}}).allowsFallback(), false)

	l := newFakeMachine().launcher()
	l.drivers[asSandbox] = &sandboxDriver{unavailable: errBroken}
	input := inputFor(t, l, asSandbox, asProcess)
	equal(t, "type without a runtime", start(t, l, input).Launch().GetExecutionType(), asProcess)

	input.Memory = "checkpoint"
	if err := prepare(t, l, input).Start(t.Context()); !errors.Is(err, sandbox.ErrMismatch) {
		t.Errorf("a restore without a runtime gives %v", err)
	}
}

func TestAStartThatFailsNamesEveryFailureAndFreesItsPorts(t *testing.T) {
	m := newFakeMachine()
	m.ide.failure, m.process.failure = errBroken, errors.New("no such file")
	l := m.launcher()
	input := inputFor(t, l, asIDE, 99, asProcess)
	input.Spec.Ports = []*v1.Port{{Name: "a"}, {Name: "b"}}
	run := prepare(t, l, input)

	equal(t, "error", fmt.Sprint(run.Start(t.Context())),
		"IDE failed: it is broken; 99 failed: this worker cannot run the execution type 99; PROCESS failed: no such file")
	equal(t, "ports before the close", reservedPorts(l), 2)
	run.Close()
	equal(t, "ports after it", reservedPorts(l), 0)
}

func TestARunThatWaitsForAPeerHoldsNoPort(t *testing.T) {
	l := newFakeMachine().launcher()
	input := inputFor(t, l, asProcess)
	input.Spec.Args = []string{`{{portForServing "own"}}`, `{{portFor "db"}}`}
	input.Peer = func(string) (*v1.Executable, error) { return nil, nil }

	_, err := l.Prepare(input)
	if _, waiting := errors.AsType[*NotYet](err); !waiting {
		t.Errorf("the error is %v", err)
	}
	equal(t, "reserved ports", reservedPorts(l), 0)

	// An invalid template is reported at once, even behind one that waits.
	input.Spec.Args = append(input.Spec.Args, "{{range .Labels}}{{end}}")
	_, err = l.Prepare(input)
	equal(t, "error", fmt.Sprint(err), "args[2]: bad substitution: range, define, block and template are not allowed")
}

func TestASandboxedActorHasTheSamePortsAtEveryStart(t *testing.T) {
	l := newFakeMachine().launcher()
	for range 2 {
		input := inputFor(t, l, asSandbox)
		input.Serves = true
		input.Spec.Ports = []*v1.Port{{Name: "admin"}, {Name: "fixed", Port: 8080}}
		var ports []string
		for _, port := range start(t, l, input).Launch().GetPorts() {
			ports = append(ports, fmt.Sprint(port.GetName(), "=", port.GetPort()))
		}
		equal(t, "ports", strings.Join(ports, " "), "admin=8081 fixed=8080 http=8082")
	}
	equal(t, "ports reserved on the worker", reservedPorts(l), 0)
}

func TestALaunchReportsNoSecretOrInheritedValue(t *testing.T) {
	t.Setenv("AMBIENT", "of the worker")
	m := newFakeMachine()
	l := m.launcher()
	input := inputFor(t, l, asProcess)
	input.Spec.Env = []*v1.EnvVar{{Name: "PLAIN", Value: "text"}, {Name: "KEY", Secret: "key"}}
	if _, err := l.Prepare(input); err == nil {
		t.Error("a run was prepared without its secret")
	}

	input.Secrets = &v1.Confidences{Secrets: map[string]string{"key": "{{hidden"}}
	reported := map[string]string{}
	for _, entry := range start(t, l, input).Launch().GetEnv() {
		reported[entry.GetName()] = "=" + entry.GetValue()
	}
	equal(t, "reported", reported["PLAIN"]+" "+reported["KEY"]+" "+reported["AMBIENT"], "=text = =")
	equal(t, "given to the program", m.process.given[0].env["KEY"].value, "{{hidden")
}
