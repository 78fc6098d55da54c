package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// SandboxesRequired reports whether the lack of gVisor is a failure, and no reason to skip.
func SandboxesRequired() bool { return os.Getenv("REQUIRE_SANDBOXES") != "" }

// FindRunsc returns the gVisor that `make runsc` has built, or else the one on PATH, if
// roost finds that it works on this machine.
func FindRunsc(ctx context.Context, roost string) (string, error) {
	top, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", strings.TrimSuffix(module, "/")).Output()
	if err != nil {
		return "", err
	}
	runsc, err := exec.LookPath("runsc")
	if built, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(top)), ".tools", "gvisor@*", "runsc")); len(built) > 0 {
		runsc = built[len(built)-1]
	} else if err != nil {
		return "", errors.New("there is no runsc; `make runsc` builds one")
	}
	doctor := exec.CommandContext(ctx, roost, "doctor", "--runsc", runsc)
	doctor.Env = Environment()
	if said, err := doctor.CombinedOutput(); err != nil {
		return "", fmt.Errorf("this machine cannot run sandboxes:\n%s", said)
	}
	return runsc, nil
}
