// Package harness builds the real binary and runs it as a server, for the
// end-to-end tests and the benchmark.
package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Timeout bounds every wait for something that should happen.
const Timeout = 90 * time.Second

const module = "github.com/roost/roost/"

// QuickLink is a flag for Build that leaves out what only a debugger reads, which is much of the linker's work.
const QuickLink = "-ldflags=-w"

// Build compiles one of the module's programs to out. Without the race detector it
// builds as a release does, with no cgo.
func Build(ctx context.Context, pkg, out string, race bool, flags ...string) error {
	build := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", fmt.Sprint("-race=", race), "-o", out}, flags, []string{module + pkg})...)
	if !race {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return nil
}

// Environment is this process's, less what would point roost at another server or bucket.
func Environment(more ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") || strings.HasPrefix(entry, "AWS_") })
	// The race detector otherwise sleeps for a second at every exit.
	return append(append(env, "GORACE=atexit_sleep_ms=0"), more...)
}

// Await polls until done reports true or an error. It slows down as it goes, so that a long wait costs little.
func Await(what string, done func() (bool, error)) error {
	const quickest, slowest = 2 * time.Millisecond, 50 * time.Millisecond
	for began := time.Now(); ; time.Sleep(min(max(time.Since(began)/10, quickest), slowest)) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Since(began) > Timeout {
			return fmt.Errorf("gave up after %s waiting for %s", Timeout, what)
		}
	}
}
