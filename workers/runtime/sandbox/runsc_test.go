//go:build linux

package sandbox

import (
	"fmt"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

func TestRunscsFirstErrorIsExplained(t *testing.T) {
	for log, want := range map[string]string{
		``:                               "<nil>",
		`{"level":"warning","msg":"hm"}`: "<nil>",
		`panic: oops`:                    "gVisor failed: panic: oops",
		`{"level":"info"}{"level":"error","msg":"one"}{"level":"error","msg":"two"}`: "gVisor failed: one",
		`{"level":"error","msg":"starting: failed to load /app: no such file"}`:      `"/app" cannot be run in the sandbox (no such file)`,
		`{"level":"error","msg":"mkdir /usr/x: read-only file system"}`:              "a mount that lies inside another",
	} {
		if got := fmt.Sprint(firstLoggedError([]byte(log), &specs.Process{Args: []string{"/app"}})); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %q, want %q", log, got, want)
		}
	}
}
