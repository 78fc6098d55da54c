package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/hmp"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) execCommand() *cobra.Command {
	var (
		request v1.ExecRequest
		noInput bool
	)
	cmd := &cobra.Command{
		Use: "exec NAME [-- PROGRAM [ARG...]]", Short: "Run a command in an actor, with its environment and directory",
		Long: `Run a command in an actor, with its environment and directory. The actor is woken, and
stays awake until the command has ended. Without a PROGRAM it is sh, on a terminal if this is one.

The exit code is the command's: 128 more than the number of a signal that ended it, 127 if it
could not start, and 125 if Roost itself failed. If this command ends first, so does the other:
it gets SIGTERM, or as a shell on a terminal SIGHUP, and SIGKILL a second later.

What the command leaves running stays until the actor's program stops. It does not keep the actor
awake, and does not come back with a sandbox's memory. Redirect its output, which is closed 250 ms
after the command has ended.`,
		Example: "  roost actor exec a1 -- ls -l\n  roost actor exec a1 -- sqlite3 state.db < query.sql\n  roost actor exec a1 --terminal -- top",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give the NAME of an actor, and after -- the command")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&request.Terminal, "terminal", false, "give the command a terminal")
	flags.BoolVarP(&noInput, "no-input", "n", false, "do not read standard input")
	flags.StringArrayVarP(&request.Env, "env", "e", nil, "a further variable, as NAME=VALUE")
	flags.StringVar(&request.Directory, "dir", "", "the directory to run in (default: the actor's)")
	run := a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if request.Command = args[1:]; len(request.GetCommand()) == 0 {
			_, interactive := a.console()
			request.Command, request.Terminal = []string{"sh"}, request.GetTerminal() || interactive && !flags.Changed("terminal")
		}
		streams := client.Streams{Stdout: a.out, Stderr: a.err}
		if !noInput {
			streams.Stdin = a.in
		}
		if request.GetTerminal() {
			defer a.forwardTerminal(ctx, &request, &streams)()
		}
		switch code, err := c.Exec(ctx, a.tenant, args[0], &request, streams); {
		case err != nil && ctx.Err() != nil:
			return exitError{code: exitSignalBase + int(syscall.SIGINT)}
		case err != nil || code == 0:
			return err
		default:
			return exitError{code: code}
		}
	})
	cmd.RunE = withRunFailure(run)
	return cmd
}

// forwardTerminal passes the keys and the size of the user's terminal on, if there is one, until takeBack is called.
func (a *app) forwardTerminal(ctx context.Context, request *v1.ExecRequest, streams *client.Streams) (takeBack func()) {
	size, known := a.terminalSize()
	if !known {
		return func() {}
	}
	request.Cols, request.Rows = size.Width, size.Height
	ctx, stop := context.WithCancel(ctx)
	resized, sizes := make(chan os.Signal, 1), make(chan hmp.Size)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		for range resized {
			size, _ := a.terminalSize() // the worker passes over a size of 0
			select {
			case sizes <- size:
			case <-ctx.Done():
			}
		}
	}()
	fd, _ := a.console()
	var before *term.State
	if streams.Resize = sizes; streams.Stdin != nil {
		// The terminal becomes raw only once the actor is awake, so that Ctrl-C still ends the wait for it.
		streams.Connected = func() { before, _ = term.MakeRaw(fd) } // or else keys come a line at a time
	}
	return func() {
		stop()
		signal.Stop(resized)
		if close(resized); before != nil {
			_ = term.Restore(fd, before) // the terminal has gone
		}
	}
}
