// Package demo is `roost demo`: a tour on a server of its own, with this binary as the actor's program too.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/roost/roost/cmd/roost/internal/datadir"
)

// CLI runs one command line of roost in this process, and returns its exit code.
type CLI func(ctx context.Context, args []string) int

// tour has what is said, and the commands that show it. A word "roost" among the arguments is this binary.
const tour = `
# Create a tenant, a template and an actor. No program runs yet.
tenant create acme
-t acme template create counter --suspend-after 5m -- roost demo counter
-t acme actor create a1 --template counter
-t acme actor list

# A request wakes the actor. Count to three.
-t acme actor call a1 -X POST
-t acme actor call a1 -X POST
-t acme actor call a1 -X POST
-t acme actor list

# Suspend it: the program ends, and its data directory becomes a snapshot.
-t acme actor suspend a1
-t acme snapshot list

# The next request wakes it, and the count goes on.
-t acme actor call a1 -X POST

# Every step is an event in the log.
-t acme actor history a1
`

const startTimeout = 2 * time.Minute

// Run takes over this process's ROOST_* variables, so that no setting and no command of the tour is another server's.
func Run(ctx context.Context, cli CLI, out io.Writer) (err error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "ROOST_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	self, unknown := os.Executable()
	if err := errors.Join(err, unknown); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "roost-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary directory, which TMPDIR can name: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	const anyPort = "127.0.0.1:0"
	serving, stop := context.WithCancel(ctx)
	ended := make(chan int)
	go func() {
		code := cli(serving, []string{
			"serve", "--data-dir", dir, "--nats-addr", anyPort, "--http-addr", anyPort, "--router-addr", anyPort,
			"--min-free-disk", "16Mi", "--log-level", "error",
		})
		stop()
		ended <- code
	}()
	if err = pointAt(serving, datadir.Dir(dir)); err == nil {
		err = play(serving, cli, self, out)
	}
	stop()
	switch code := <-ended; {
	case code != 0:
		return errors.New("the demo's server failed")
	case err != nil && ctx.Err() != nil:
		return errors.New("the demo was interrupted")
	}
	return err
}

// pointAt waits for the server and names it in the variables. By its directory alone, a command would
// go to the default addresses once the server has stopped.
func pointAt(ctx context.Context, dir datadir.Dir) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for poll := time.Tick(10 * time.Millisecond); ; {
		if at, ready := dir.Endpoints(); ready {
			return errors.Join(os.Setenv("ROOST_DATA_DIR", string(dir)),
				os.Setenv("ROOST_NATS_URL", at.NATSURL), os.Setenv("ROOST_HTTP_URL", at.HTTPURL), os.Setenv("ROOST_ROUTER_URL", at.RouterURL))
		}
		select {
		case <-poll:
		case <-ctx.Done():
			return fmt.Errorf("the demo's server was not ready within %s", startTimeout)
		}
	}
}

func play(ctx context.Context, cli CLI, self string, out io.Writer) error {
	for line := range strings.Lines(strings.TrimLeft(tour, "\n")) {
		shown, args := "$ roost "+line, strings.Fields(line)
		if len(args) == 0 || args[0] == "#" {
			shown, args = line, nil
		}
		if _, err := io.WriteString(out, shown); err != nil {
			return err
		}
		for i := range args {
			if args[i] == "roost" {
				args[i] = self
			}
		}
		if args != nil && cli(ctx, args) != 0 {
			return errors.New("the demo stopped at that command")
		}
	}
	_, err := io.WriteString(out, "\n# The demo now removes its server and its data. `roost serve` starts one that stays.\n")
	return err
}
