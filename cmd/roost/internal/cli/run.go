package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// The exit codes are those of a shell and of `env`.
const (
	exitRunFailure = 125
	exitNotStarted = 127
	exitSignalBase = 128
)

func (a *app) runCommand() *cobra.Command {
	var (
		program  = programFlags{startsHere: true}
		metadata v1.Metadata
	)
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARGS...]",
		Short: "Run a program as an executable, show its output and exit with its code",
		Long: `Run a program as an executable, show its output and exit with its code.

Ctrl-C stops the run with SIGINT, and a second one kills it. The exit code is 128
plus the number of a signal that ended the program, 127 if it did not start, and
125 if Roost itself failed. The program has no input, unless --terminal is given.

A third Ctrl-C leaves the run behind. The output goes on without a gap if the server restarts.
The exit code is also 125 if the program's is not known, or if some output is lost.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 && program.sandbox.image == "" {
				return errors.New("give the program to run, after --")
			}
			return nil
		},
	}
	program.bind(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&metadata.Name, "name", "", "the executable's name (default: made from the program's)")
	cmd.Flags().StringToStringVarP(&metadata.Labels, "label", "l", nil, "labels, as key=value")
	run := a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		spec, err := a.specOf(&program, args)
		if err != nil {
			return err
		}
		if metadata.GetName() == "" {
			metadata.Name = nameAfter(cmp.Or(spec.GetExecutablePath(), program.sandbox.image))
		}
		return a.run(ctx, c, &v1.CreateExecutableRequest{Metadata: &metadata, Spec: spec})
	})
	cmd.RunE = withRunFailure(run)
	return cmd
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func nameAfter(program string) string {
	stem := notInNames.ReplaceAllString("run "+strings.ToLower(filepath.Base(program)), "-")
	return names.Generate(stem, uuid.NewString())
}

func (a *app) run(interruptible context.Context, c *client.Client, request *v1.CreateExecutableRequest) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, StopSignals()...)
	defer signal.Stop(signals)
	// A closed pipe must come as an error, so that the run is stopped before this process ends.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := interruptible.Err(); err != nil {
		return err
	}
	ctx, giveUp := context.WithCancel(context.WithoutCancel(interruptible))
	defer giveUp()
	created, err := c.CreateExecutable(ctx, a.tenant, request)
	if err != nil {
		return err
	}
	ref := kinds.RefOf(created.GetExecutable())
	go a.forwardSignals(ctx, c, ref, signals, giveUp)

	var ended *v1.Executable
	parts, partsCtx := errgroup.WithContext(ctx)
	parts.Go(func() (err error) {
		ended, err = a.awaitEnd(partsCtx, c, created)
		return err
	})
	var shown error
	parts.Go(func() error {
		shown = a.showOutput(partsCtx, c, ref, request.GetSpec().GetTerminal() != nil)
		if _, unwritable := errors.AsType[*fs.PathError](shown); unwritable || errors.Is(shown, errDetached) {
			return shown
		}
		return nil
	})
	switch err := parts.Wait(); {
	case errors.Is(err, errDetached):
		a.notice("Detached; %s goes on.", ref)
		return nil
	case err != nil && errors.Is(err, shown):
		_, notStopped := c.StopExecutable(ctx, ref.Tenant, &v1.StopExecutableRequest{Name: ref.Name})
		if errors.Is(err, syscall.EPIPE) {
			return exitError{exitSignalBase + int(syscall.SIGPIPE), notStopped}
		}
		return errors.Join(fmt.Errorf("%s is stopped, since its output cannot be shown: %w", ref, err), notStopped)
	case err != nil:
		return fmt.Errorf("%s may still run: %w", ref, err)
	}
	return exitAs(ended, shown)
}

// forwardSignals stops the run at the first signal, kills it at the second, and gives up on it at the third.
func (a *app) forwardSignals(ctx context.Context, c *client.Client, ref kinds.Ref, signals <-chan os.Signal, giveUp func()) {
	defer giveUp()
	for count := range 3 {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			request := &v1.StopExecutableRequest{Name: ref.Name, Interrupt: received == os.Interrupt, Force: count > 0}
			go func() {
				if _, err := c.StopExecutable(ctx, ref.Tenant, request); err != nil && ctx.Err() == nil {
					a.notice("roost: %s", err)
				}
			}()
		}
	}
}

// awaitEnd also says what a PENDING run waits for.
func (a *app) awaitEnd(ctx context.Context, c *client.Client, created *v1.ExecutableReply) (*v1.Executable, error) {
	run, told := created.GetExecutable(), ""
	ended := func() bool {
		if status := run.GetStatus(); status.GetState() == v1.Executable_PENDING && status.GetMessage() != "" && status.GetMessage() != told {
			told = status.GetMessage()
			a.notice("roost: %s", told)
		}
		return run.GetStatus().GetState().Ended()
	}
	if ended() {
		return run, nil
	}
	ref := kinds.RefOf(run)
	for change, err := range c.Watch(ctx, ref.Tenant, &v1.ChangesRequest{Kind: string(ref.Kind), Name: ref.Name, After: new(created.GetPosition())}) {
		if err == nil {
			err = proto.Unmarshal(change.GetObject(), run)
		}
		if err != nil || ended() {
			return run, err
		}
	}
	return nil, ctx.Err()
}

func (a *app) showOutput(ctx context.Context, c *client.Client, ref kinds.Ref, terminal bool) error {
	if terminal {
		if _, interactive := a.console(); !interactive {
			// End-of-file is typed twice, since after a line without a newline the first only sends that line.
			const endOfInput = "\x04\x04"
			a.in = io.MultiReader(a.in, strings.NewReader(endOfInput))
		}
		_, err := a.attach(ctx, c, ref)
		return err
	}
	var lost [2]error
	copies, ctx := errgroup.WithContext(ctx)
	for i, source := range []v1.LogsRequest_Source{v1.LogsRequest_STDOUT, v1.LogsRequest_STDERR} {
		copies.Go(func() error {
			missed, err := c.CopyOutput(ctx, ref.Tenant, ref.Name, source, []io.Writer{a.out, a.err}[i])
			if missed > 0 {
				lost[i] = fmt.Errorf("%d bytes of its %s were rotated away before they were read; raise --program-log-bytes", missed, strings.ToLower(source.String()))
			}
			return err
		})
	}
	err := copies.Wait()
	return errors.Join(err, lost[0], lost[1])
}

// exitAs turns how a run ended into the CLI's exit code. Shown is any error from printing its output.
func exitAs(run *v1.Executable, shown error) error {
	status := run.GetStatus()
	explained := fmt.Errorf("%s is %s: %s", kinds.RefOf(run), status.GetState(), status.GetMessage())
	switch {
	case status.GetState() == v1.Executable_FAILED_TO_START:
		return exitError{exitNotStarted, explained}
	case status.ExitCode == nil && status.GetStopMethod().GetInterrupt():
		return exitError{exitSignalBase + int(syscall.SIGINT), explained}
	case status.ExitCode == nil || status.GetLostOutputBytes() > 0:
		return explained
	case shown != nil && !status.GetDeleting():
		return fmt.Errorf("%s, but not all of its output was shown: %w", status.GetMessage(), shown)
	case status.GetLimits() != nil && (status.GetExitCode() == exitSignalBase+int32(syscall.SIGKILL) || status.GetExitSignal() == int32(syscall.SIGKILL)):
		// A limit that the caller never set may have ended it.
	case !status.GetInterrupted():
		explained = nil
	}
	if status.GetExitSignal() != 0 {
		return exitError{exitSignalBase + int(status.GetExitSignal()), explained}
	}
	return exitError{int(status.GetExitCode()), explained}
}
