//go:build linux

package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// commandTimeout bounds the calls of runsc that only query or signal.
const commandTimeout = 10 * time.Second

// fixedFlags go before every subcommand.
var fixedFlags = []string{
	"--ignore-cgroups", // the worker starts runsc in a control group that it has made itself
	// runsc is started in the gateway namespace, which leads nowhere, so "host" means that one. Any other choice
	// leaves a mount behind or costs a further namespace.
	"--gofer-network-namespace=host",
	"--allow-live-tcp-migration=false", // no peer outlives a checkpoint
	// The host's numbers change at a restore, and SQLite then takes its open database for one that was moved.
	"--inode-numbers=virtual",
}

func (s *Sandbox) flags(args ...string) []string {
	return slices.Concat(fixedFlags, []string{"--root", s.record.stateDir()}, args)
}

// environment is all that runsc gets of the worker's.
func environment() []string {
	return []string{"PATH=" + cmp.Or(os.Getenv("PATH"), DefaultPath)}
}

func (r *Runtime) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.runsc, args...)
	cmd.Env, cmd.WaitDelay = environment(), time.Second
	return cmd
}

// call runs runsc within commandTimeout, and returns what it printed.
func (r *Runtime) call(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	return output(r.command(ctx, args...))
}

// output runs a command. If that fails, the error is the first line of its stderr.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && len(failed.Stderr) > 0 {
		first, _, _ := bytes.Cut(bytes.TrimSpace(failed.Stderr), []byte("\n"))
		err = errors.New(string(first))
	}
	return strings.TrimSpace(string(text)), err
}

// statePaused is gVisor's own status for a sandbox that is being checkpointed.
const statePaused specs.ContainerState = "paused"

// status is empty until runsc has written one.
func (s *Sandbox) status() specs.ContainerState {
	var state struct {
		Status specs.ContainerState `json:"status"`
	}
	text, err := os.ReadFile(filepath.Join(s.record.stateDir(), s.record.ID+"_sandbox:"+s.record.ID+".state"))
	if err != nil || json.Unmarshal(text, &state) != nil {
		return ""
	}
	return state.Status
}

// firstLoggedError returns the first error in runsc's JSON log, or nil if it has none.
func firstLoggedError(log []byte, program *specs.Process) error {
	for entries := json.NewDecoder(bytes.NewReader(log)); entries.More(); {
		var entry struct{ Level, Msg string }
		if entries.Decode(&entry) != nil {
			return fmt.Errorf("gVisor failed: %.1024s", log)
		}
		if entry.Level == "error" {
			return explainRunscError(entry.Msg, program.Args[0])
		}
	}
	return nil
}

// explainRunscError rewords the failures that a user can mend. It has to go by the text of the message, because runsc
// reports a failed start in no other way: its exit code does not tell the cause. Only the error's wording depends on
// the match, so a message that a new release changes is just passed on as it is.
func explainRunscError(message, program string) error {
	switch {
	case strings.Contains(message, "error finding executable"), strings.Contains(message, "failed to load"):
		clauses := strings.Split(message, ": ")
		return fmt.Errorf("%q cannot be run in the sandbox (%s); "+
			"that has only its image, its root directory or the worker's system directories, and its mounts", program, clauses[len(clauses)-1])
	case strings.Contains(message, "read-only file system"):
		return errors.New("a mount that lies inside another, or inside the worker's system directories, needs a path that exists there")
	}
	return errors.New("gVisor failed: " + message)
}
