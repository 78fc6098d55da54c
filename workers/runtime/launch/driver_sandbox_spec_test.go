package launch

import (
	"fmt"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/image"
)

func TestAnImageSuppliesWhatTheSpecLeavesOut(t *testing.T) {
	root := &image.Image{Root: "/images/1", Summary: image.Summary{
		Entrypoint: []string{"entry"}, Cmd: []string{"default"}, WorkingDir: "/app", User: "nobody", Env: []string{"A=image", "PATH=/app/bin"},
	}}
	for want, given := range map[string]*v1.ExecutableSpec{
		"[entry default] /app [A=image PATH=/app/bin]": {},
		"[entry own] /app/sub [A=image PATH=/app/bin]": {Args: []string{"own"}, WorkingDirectory: "sub"},
		"[sh] /app [A=spec PATH=/app/bin]":             {ExecutablePath: "sh", Env: []*v1.EnvVar{{Name: "A", Value: "spec"}}},
	} {
		given.ExecutionType = asSandbox
		spec, err := sandboxSpec(prepare(t, newFakeMachine().launcher(), Input{Spec: given}), root)
		equal(t, "error", err, nil)
		equal(t, "program", fmt.Sprintf("%s %s %s", spec.Args, spec.Dir, spec.Env), want)
		equal(t, "root and user", spec.Root+" "+spec.User, "/images/1 nobody")
	}

	run := prepare(t, newFakeMachine().launcher(), Input{Spec: &v1.ExecutableSpec{ExecutionType: asSandbox}})
	if _, err := sandboxSpec(run, &image.Image{}); err == nil {
		t.Error("a sandbox without a program was accepted")
	}
}

func TestOnlyAnExecutablesPortsArePublishedOnTheWorker(t *testing.T) {
	for serves, want := range map[bool]string{false: "map[0.0.0.0:9000:9000]", true: "map[]"} {
		l := newFakeMachine().launcher()
		input := inputFor(t, l, asSandbox)
		input.Serves = serves
		input.Spec.Ports = []*v1.Port{{Name: "web", Address: "0.0.0.0", Port: 9000}}
		equal(t, "published", fmt.Sprint(baseSandboxSpec(prepare(t, l, input)).Published), want)
	}
}
