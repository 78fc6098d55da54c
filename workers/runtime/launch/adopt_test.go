package launch

import (
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
)

func TestAdoptionGoesToTheDriverThatStartedTheRun(t *testing.T) {
	m := newFakeMachine()
	m.ide.failure = errBroken
	first := m.launcher()
	input := inputFor(t, first, asIDE, asSandbox)
	input.Spec.Ports = []*v1.Port{{Name: "web", Address: loopback}}
	before := start(t, first, input)
	before.Close()

	second := m.launcher()
	after, err := second.Adopt(input)
	if err != nil {
		t.Fatal(err)
	}
	defer after.Close()
	equal(t, "instance", after.instance, m.sandbox.program)
	equal(t, "sandboxed", after.Sandboxed(), true)
	equal(t, "severed", after.Severed(), "")
	equal(t, "reserved ports", reservedPorts(second), 1)
	if !proto.Equal(after.Launch(), before.Launch()) {
		t.Errorf("the launch is %v, want %v", after.Launch(), before.Launch())
	}
}

func TestADamagedLaunchFileIsLeftToTheProcessDriver(t *testing.T) {
	m := newFakeMachine()
	input := inputFor(t, m.launcher(), asProcess)
	run := start(t, m.launcher(), input)
	if err := os.WriteFile(run.file(launchFile), []byte{0xff}, 0o600); err != nil {
		t.Fatal(err)
	}
	adopted, err := m.launcher().Adopt(input)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "instance", adopted.instance, m.process.program)
}

func TestLeftoversAreEndedWithGraceOnlyIfAsked(t *testing.T) {
	for gently, grace := range map[bool]time.Duration{true: time.Minute, false: 0} {
		m, program := newFakeMachine(), newFakeInstance()
		m.process.program = program
		l := m.launcher()
		input := inputFor(t, l, asProcess)
		if _, err := l.Adopt(input); !NothingLeft(err) {
			t.Errorf("an empty folder gives %v", err)
		}
		equal(t, "error for an empty folder", l.EndLeftovers(t.Context(), input, gently), nil)

		start(t, l, input)
		equal(t, "error", m.launcher().EndLeftovers(t.Context(), input, gently), nil)
		if !slices.Equal(program.stops, []process.Stop{{Grace: grace}}) {
			t.Errorf("gently=%t: it was stopped with %v", gently, program.stops)
		}
	}
}

func TestAnAdoptedIDESessionIsSevered(t *testing.T) {
	l := newFakeMachine().launcher()
	input := inputFor(t, l, asIDE)
	run := start(t, l, input)
	l.drivers[asIDE] = ideDriver{}
	if _, err := l.Adopt(input); err == nil || NothingLeft(err) {
		t.Errorf("a launch that the IDE had not answered gives %v", err)
	}

	equal(t, "error", run.saveLaunch(), nil)
	adopted, err := l.Adopt(input)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "severed", adopted.Severed(), "its connection to the IDE")
	equal(t, "pid", adopted.Pid(), 7)
}

func TestProbesOfAnAdoptedRunInheritWhatItStartedWith(t *testing.T) {
	m := newFakeMachine()
	m.process.program = &ableInstance{fakeInstance: newFakeInstance()}
	check := &v1.ExecutableSpec{ExecutablePath: "check"}
	input := inputFor(t, m.launcher(), asProcess)
	input.Spec.HealthProbes = []*v1.HealthProbe{{ExecutableProbe: &v1.ExecutableProbe{ExecutableTemplate: check}}}
	t.Setenv("COLOUR", "before")
	start(t, m.launcher(), input)

	t.Setenv("COLOUR", "after")
	adopted, err := m.launcher().Adopt(input)
	if err != nil {
		t.Fatal(err)
	}
	outcome, reason := adopted.Check(t.Context(), 0, check)
	equal(t, "outcome", outcome, v1.ProbeResult_FAILURE)
	equal(t, "reason", reason, "the probe exited with code 1: before")
}
