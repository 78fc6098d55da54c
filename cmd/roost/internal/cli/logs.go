package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) logsCommand(kind kinds.Kind) *cobra.Command {
	var (
		request     v1.LogsRequest
		source      string
		tail, limit int64
	)
	cmd := &cobra.Command{
		Use: "logs NAME", Short: "Show what a program has printed", Args: oneName,
		Long: "Show what a program has printed: its stdout on standard output, and its stderr on standard error.",
	}
	flags := cmd.Flags()
	flags.StringVar(&source, "source", "", "show only stdout, stderr or system (the worker's notes), on standard output")
	flags.BoolVarP(&request.Follow, "follow", "f", false, "go on until an executable has ended, or an actor is deleted")
	flags.Int64VarP(&tail, "tail", "n", 0, "start this many lines before the end")
	flags.Int64Var(&request.Skip, "skip", 0, "start after this many lines")
	flags.Int64Var(&limit, "limit", 0, "show at most this many lines")
	flags.BoolVar(&request.Timestamps, "timestamps", false, "start each line with its time")
	flags.BoolVar(&request.LineNumbers, "line-numbers", false, "start each line with its number")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if flags.Changed("tail") {
			request.Tail = &tail
		}
		if flags.Changed("limit") {
			request.Limit = &limit
		}
		outputs, err := a.logOutputs(source)
		if err != nil {
			return err
		}
		var copies errgroup.Group
		for source, to := range outputs {
			one := proto.CloneOf(&request)
			one.Source = source
			copies.Go(func() error { return a.copyLog(ctx, c, kind.Ref(a.tenant, args[0]), one, to) })
		}
		if err := copies.Wait(); ctx.Err() == nil {
			return err
		}
		return nil // Ctrl-C is how a follow is ended
	})
	return cmd
}

func (a *app) logOutputs(source string) (map[v1.LogsRequest_Source]io.Writer, error) {
	if source == "" {
		return map[v1.LogsRequest_Source]io.Writer{v1.LogsRequest_STDOUT: a.out, v1.LogsRequest_STDERR: a.err}, nil
	}
	word, err := codec.ParseWord(source, []string{"stdout", "stderr", "system", "startup_stdout", "startup_stderr"})
	if err != nil {
		return nil, fmt.Errorf("--source %w", err)
	}
	return map[v1.LogsRequest_Source]io.Writer{v1.LogsRequest_Source(v1.LogsRequest_Source_value[strings.ToUpper(word)]): a.out}, nil
}

func (a *app) copyLog(ctx context.Context, c *client.Client, ref kinds.Ref, request *v1.LogsRequest, to io.Writer) error {
	log, err := c.Logs(ctx, ref, request)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // it was only read
	if log.Dropped > 0 && request.Tail == nil {
		a.notice("roost: the first %d bytes of %s have been rotated away", log.Dropped, strings.ToLower(request.GetSource().String()))
	}
	if log.Partial != "" {
		a.notice("roost: the end of %s may be missing: %s", strings.ToLower(request.GetSource().String()), log.Partial)
	}
	if _, err = io.Copy(to, log); errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the log was cut short: the server went away, or the log was rotated faster than it was read")
	}
	return err
}
