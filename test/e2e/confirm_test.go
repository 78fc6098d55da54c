package e2e_test

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/roost/roost/test/internal/harness"
)

// typed runs roost on a terminal, and types the answer once it has asked.
func (s *server) typed(answer string, args ...string) outcome {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), program("roost"), args...)
	cmd.Env = harness.Environment("ROOST_DATA_DIR=" + s.DataDir)
	terminal, err := pty.Start(cmd)
	must(s.t, err)
	defer func() { must(s.t, terminal.Close()) }()
	var shown strings.Builder
	for !strings.Contains(shown.String(), "[y/N] ") {
		if _, err := io.CopyN(&shown, terminal, 1); err != nil {
			s.t.Fatalf("it did not ask: %s", &shown)
		}
	}
	_, err = terminal.WriteString(answer)
	must(s.t, err)
	_, _ = io.Copy(&shown, terminal) // a terminal ends with an error
	_ = cmd.Wait()                   // the code says
	return outcome{code: cmd.ProcessState.ExitCode(), out: shown.String()}
}

func TestDestructiveVerbsAskFirst(t *testing.T) {
	s := serve(t)
	s.actor("a", "", "true")
	for _, line := range []string{"actor delete a", "actor revert a", "token revoke x", "pool reset p --expire 0", "tenant rm x --cascade"} {
		got := s.run([]string{"ROOST_DATA_DIR=" + s.DataDir}, "y\n", program("roost"), strings.Fields(line)...)
		equal(t, got.code, 2)
		contains(t, got.err, "add --yes to ")
	}
	for _, no := range []string{"\n", "no\n", "\x03", "\x04"} {
		got := s.typed(no, "actor", "delete", "a")
		equal(t, got.code, 1)
		contains(t, got.out, `Really delete actor "default/a"?`, "nothing was changed")
	}
	equal(t, s.events("a"), "ActorCreated")
	contains(t, s.typed("Y\n", "actor", "delete", "a").out, `actor "default/a" deleted`)
}
