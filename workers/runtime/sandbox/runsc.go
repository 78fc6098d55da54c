//go:build linux

package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// commandTimeout bounds the calls of runsc that only call or signal.
const commandTimeout = 10 * time.Second

// fixedFlags go before every subcommand.
var fixedFlags = []string{
	"--ignore-cgroups", // it is started in one
	// It is started in the gateway, which leads nowhere. Any other choice leaves a mount or costs a namespace.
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

func (r *Runtime) call(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	return output(r.command(ctx, args...))
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && len(failed.Stderr) > 0 {
		first, _, _ := bytes.Cut(bytes.TrimSpace(failed.Stderr), []byte("\n"))
		err = errors.New(string(first))
	}
	return strings.TrimSpace(string(text)), err
}
