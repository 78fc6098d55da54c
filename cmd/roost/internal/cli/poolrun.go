package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// lostLeaseGrace is the time between SIGTERM and SIGKILL for a command that has lost its item.
	lostLeaseGrace = 10 * time.Second
	renewalsPerTTL = 4
)

// poolRun is one `roost pool run`.
type poolRun struct {
	*app
	terms                leaseFlags
	wait                 time.Duration
	onSuccess, onFailure string

	client *client.Client
	item   *v1.Item
	// limit is how long the lease may go without a renewal.
	limit time.Duration
}

func (a *app) poolRunCommand() *cobra.Command {
	r := &poolRun{app: a}
	cmd := &cobra.Command{
		Use:   "run NAME [flags] -- COMMAND [ARGS...]",
		Short: "Lease an item, run a command here, and release the item",
		Long: `Lease an item, run a command on this machine, and release the item however the command ends.

The command gets ITEM_NAME, ITEM_POOL, ITEM_TYPE, ITEM_FENCE and ITEM_USER_DATA, and for
an actor ITEM_ACTOR and ITEM_ADDRESS. The lease is renewed while it runs, and it is stopped
if the lease is lost. The exit code is the command's, 127 if it did not start, or 125 if
Roost failed, there was no item, or the lease was lost.

The command does not get ROOST_TOKEN. Signals are passed to it, and it has to end its own children.
The lease is renewed four times in each --ttl, or in the reaper's time if that is shorter. While the
server is out of reach, the wait for an item goes on, and so does the command. If the lease is lost,
the command gets SIGTERM, and SIGKILL 10 s later. If roost itself is killed, the lease runs out, and
on Linux the command is killed too.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() != 1 {
				return errors.New("give a pool's NAME, then -- and the command with its arguments")
			}
			return nil
		},
	}
	r.terms.bind(cmd, time.Minute)
	cmd.Flags().DurationVar(&r.wait, "wait", time.Hour, "how long to wait for an item")
	cmd.Flags().StringVar(&r.onSuccess, "release-to", "", "the phase to leave the item in (default: the pool's)")
	cmd.Flags().StringVar(&r.onFailure, "on-failure", "", "the phase to leave it in if the command fails (default: the same)")
	run := a.connected(r.run)
	cmd.RunE = withRunFailure(run)
	return cmd
}

func (r *poolRun) run(ctx context.Context, c *client.Client, args []string) error {
	// The command is looked for first, so that a typo does not dirty an item.
	path, err := exec.LookPath(args[1])
	if err != nil {
		return exitError{exitNotStarted, err}
	}
	// From here on no signal may end this process before it has released the item.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, append(StopSignals(), syscall.SIGQUIT)...)
	defer signal.Stop(signals)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	r.client = c
	if err := r.acquire(ctx, args[0]); err != nil {
		return err
	}

	steady := context.WithoutCancel(ctx)
	code, err := r.hold(steady, path, args[1:], signals)
	dest := r.onSuccess
	if code != 0 {
		dest = cmp.Or(r.onFailure, dest)
	}
	request := &v1.ReleaseItemRequest{Name: r.item.GetMetadata().GetName(), Fence: r.item.GetStatus().GetFence(), Dest: dest}
	if _, failed := c.Release(steady, r.tenant, request); failed != nil && err == nil {
		code, err = cmp.Or(code, exitRunFailure), fmt.Errorf("release the item: %w", failed)
	}
	if code == 0 {
		return nil
	}
	return exitError{code, err}
}

func (r *poolRun) acquire(ctx context.Context, pool string) error {
	request := r.terms.request(pool, r.wait)
	request.Ttl = durationpb.New(r.terms.ttl)
	const quietFor = 2 * time.Second
	defer time.AfterFunc(quietFor, func() { r.notice("Waiting for an item of pool %q.", pool) }).Stop()
	reply, err := r.client.Acquire(ctx, r.tenant, request)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped while waiting for an item of pool %q", pool)
	}
	r.item, r.limit = reply.GetItem(), r.terms.ttl
	if reaper := reply.GetPool().GetSpec().GetReaper(); reaper != nil {
		r.limit = min(r.limit, reaper.Limit())
	}
	return err
}

// hold runs the command to its end, and returns the exit code.
func (r *poolRun) hold(ctx context.Context, path string, command []string, signals <-chan os.Signal) (int, error) {
	held, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() { end(r.renew(held)) }()

	cmd := exec.CommandContext(held, path)
	cmd.Args, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = command, r.environment(), r.in, r.out, r.err
	cmd.Cancel, cmd.WaitDelay, cmd.SysProcAttr = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, lostLeaseGrace, dieWithParent()
	// The thread is locked, since the kernel sends the parent-death signal when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return exitNotStarted, err
	}
	go r.forward(held, signals, cmd.Process)
	_ = cmd.Wait() // the state says
	if lost := context.Cause(held); lost != nil {
		return exitRunFailure, fmt.Errorf("the lease is lost, so the command was stopped: %w", lost)
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitSignalBase + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func (r *poolRun) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_TOKEN=") })
	for _, variable := range r.item.Variables() {
		env = append(env, variable.GetName()+"="+variable.GetValue())
	}
	return append(env, "ITEM_ACTOR="+r.item.GetStatus().GetActor(), "ITEM_ADDRESS="+r.item.GetStatus().GetAddress())
}

// forward leaves out the signals of a terminal's keys, which the command has had already.
func (r *poolRun) forward(ctx context.Context, signals <-chan os.Signal, to *os.Process) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			if typed := received == os.Interrupt || received == syscall.SIGQUIT; !typed || !inForeground() {
				_ = to.Signal(received) // it may just have ended
			}
		}
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = terminal.Close() }() // it was only asked
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// renew returns once the lease is lost or ctx ends. It goes on while the server is away, since
// that gives holders their time again when it is back.
func (r *poolRun) renew(ctx context.Context) error {
	request := &v1.RenewItemRequest{Name: r.item.GetMetadata().GetName(), Fence: r.item.GetStatus().GetFence()}
	tick := time.NewTicker(r.limit / renewalsPerTTL)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		_, err := r.client.Renew(ctx, r.tenant, request)
		if code := apierr.Code(err); code == v1.Error_ABORTED || code == v1.Error_NOT_FOUND {
			return err
		}
		if err != nil && ctx.Err() == nil {
			r.notice("roost: the lease was not renewed, and may run out: %s", err)
		}
	}
}
