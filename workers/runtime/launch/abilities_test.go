package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// ableInstance notes the calls of the abilities that it has.
type ableInstance struct {
	*fakeInstance
	calls []string
}

var _ interface {
	freezer
	killer
	dialer
	execer
	prober
} = (*ableInstance)(nil)

func (p *ableInstance) note(call ...any) { p.calls = append(p.calls, fmt.Sprint(call...)) }

func (p *ableInstance) Thaw()     { p.note("thaw") }
func (p *ableInstance) Kill()     { p.note("kill") }
func (*ableInstance) Pids() []int { return []int{7} }

func (p *ableInstance) Freeze() error {
	p.note("freeze")
	return nil
}

func (p *ableInstance) Dial(_ context.Context, port uint16) (net.Conn, error) {
	p.note("dial ", port)
	return nil, errBroken
}

func (*ableInstance) execDefaults() (string, []string) {
	return "/data", []string{"A=1", "AB=2", "PWD=/data"}
}

func (p *ableInstance) exec(_, _ context.Context, cmd command) (int32, error) {
	p.note("exec ", cmd.args, cmd.env)
	return 3, nil
}

// runProbe fails, and prints the $COLOUR that the probe would have had.
func (*ableInstance) runProbe(_ context.Context, check *Run, _ int) (int, string, error) {
	return 1, check.resolved.env["COLOUR"].value, nil
}

func TestARunUsesTheAbilitiesOfItsInstance(t *testing.T) {
	m, program := newFakeMachine(), &ableInstance{fakeInstance: newFakeInstance()}
	m.sandbox.program = program
	l := m.launcher()
	run := start(t, l, inputFor(t, l, asSandbox))

	equal(t, "freeze", run.Freeze(), nil)
	run.Thaw()
	if _, err := run.Dial(t.Context(), "tcp", "localhost:8080"); !errors.Is(err, errBroken) {
		t.Errorf("the dial gives %v", err)
	}
	if _, err := run.Dial(t.Context(), "tcp", "localhost:65536"); err == nil {
		t.Error("a port that cannot be was dialled")
	}
	request := &v1.ExecRequest{Command: []string{"ls"}, Directory: "sub", Env: []string{"A=3"}, Terminal: true}
	code, err := run.Exec(t.Context(), t.Context(), request, [3]*os.File{}, nil)
	equal(t, "exec", fmt.Sprint(code, err), "3 <nil>")
	run.KillForDisk()

	equal(t, "calls", strings.Join(program.calls, "; "),
		"freeze; thaw; dial 8080; exec [ls] [AB=2 PWD=/data/sub TERM=xterm-256color A=3]; kill")
	equal(t, "exit", run.Exit().String(), "was killed for filling its worker's disk")
}

func TestARunDoesWithoutTheAbilitiesThatItsInstanceLacks(t *testing.T) {
	l := newFakeMachine().launcher()
	run := start(t, l, inputFor(t, l, asIDE))

	equal(t, "freeze", run.Freeze(), nil)
	run.Thaw()
	run.KillForDisk()
	equal(t, "exit", run.Exit().String(), "exited with code 0")
	equal(t, "pids", len(run.Pids()), 0)
	equal(t, "memory", run.MemoryBytes(), 0)
	equal(t, "checkpoint", run.Checkpoint(t.Context(), "", nil), errors.ErrUnsupported)
	equal(t, "reclaim", run.Reclaim(t.Context()), errors.ErrUnsupported)
	if _, err := run.Exec(t.Context(), t.Context(), &v1.ExecRequest{}, [3]*os.File{}, nil); err == nil {
		t.Error("a command was taken")
	}
}
