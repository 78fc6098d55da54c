package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxAwaited bounds the watches of one wait.
const maxAwaited = 100

// waitCommand is for one kind, or for any if kind is empty.
func (a *app) waitCommand(kind kinds.Kind) *cobra.Command {
	var (
		wanted  string
		timeout time.Duration
		waits   []*awaited
	)
	cmd := &cobra.Command{
		Use: targetsUsage("wait", kind) + " --for WHAT", Short: "Wait until objects are in a state",
		Long: `Wait until each object has been as --for says, however briefly:

  STATE[,STATE]            in one of these states, such as ready or finished,terminated
  healthy                  its health probes pass
  condition=TYPE[=STATUS]  that condition is TRUE, or has that status
  PATH=VALUE               a field has that value, such as status.runningReplicas=3
  create, delete           it exists; it does not

The exit code is 0 then, 3 if the time runs out, and 1 if it can no longer come
about: the object is gone, or a run has ended in another way.`,
		Example: "  roost wait actor/a1 actor/a2 --for running\n  roost executable wait job --for status.exitCode=0 --timeout 10m",
	}
	cmd.Flags().StringVar(&wanted, "for", "", "what to wait for (required)")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultWait, "how long to wait; 0 looks once")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		refs, err := a.targets(kind, args)
		switch {
		case err != nil:
			return err
		case wanted == "":
			return errors.New("say what to wait for with --for")
		case len(refs) > maxAwaited:
			return fmt.Errorf("%d objects are named; the limit is %d, but an application can stand for many", len(refs), maxAwaited)
		}
		for _, ref := range refs {
			goal, err := parseWaitCondition(ref.Kind, wanted)
			if err != nil {
				return fmt.Errorf("--for: %w", err)
			}
			waits = append(waits, &awaited{ref: ref, condition: goal})
		}
		return nil
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		group, ctx := errgroup.WithContext(ctx)
		deadline := time.Now().Add(timeout)
		for _, w := range waits {
			group.Go(func() error {
				defer a.showProgress(ctx, c, w.ref)()
				return w.run(ctx, c, deadline)
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return a.printAwaited(waits, wanted, timeout)
	})
	return cmd
}

func (a *app) printAwaited(waits []*awaited, wanted string, timeout time.Duration) error {
	var late []error
	for _, w := range waits {
		var err error
		switch {
		case !w.met:
			late = append(late, apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s; it has not met --for %s in %s", w.describeState(), wanted, timeout))
		case a.format == formatTable:
			_, err = fmt.Fprintln(a.out, printable(w.describeState()))
		case w.object != nil:
			err = a.printNext(w.object)
		}
		if err != nil {
			return err
		}
	}
	if late != nil {
		return exitError{exitTimeout, errors.Join(late...)}
	}
	return nil
}

// awaited is one object of a wait.
type awaited struct {
	ref       kinds.Ref
	condition waitCondition
	// object is as last seen, or nil if it does not exist.
	object kinds.Object
	met    bool
	// position is that of the last change that was seen, or nil if the object has to be read.
	position *uint64
}

func (w *awaited) describeState() string {
	if w.object == nil {
		return fmt.Sprint(w.ref, " does not exist")
	}
	return describeState(w.object)
}

// run returns nil when the goal is met or the deadline has passed. It looks at least once, and
// retries through an outage of the server, after which it goes on from the last change that it saw.
func (w *awaited) run(ctx context.Context, c *client.Client, deadline time.Time) error {
	following, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		var err error
		if w.position == nil {
			err = w.look(ctx, c)
		}
		if err == nil && !w.met {
			err = w.follow(following, c)
			if !w.met && ctx.Err() == nil && following.Err() != nil {
				return nil
			}
		}
		switch code := apierr.Code(err); {
		case code == v1.Error_OUT_OF_RANGE:
			w.position = nil
		case code != v1.Error_UNAVAILABLE || following.Err() != nil:
			return err
		}
	}
}

// look reads the object as it is now.
func (w *awaited) look(ctx context.Context, c *client.Client) error {
	position, err := newestPosition(ctx, c, w.ref)
	if err != nil {
		return err
	}
	object, err := fetch(ctx, c, w.ref)
	if isNotFound(err) {
		object = nil
	} else if err != nil {
		return err
	}
	w.position = &position
	return w.see(object)
}

func (w *awaited) follow(ctx context.Context, c *client.Client) error {
	for change, err := range followChanges(ctx, c, w.ref, *w.position) {
		if err != nil {
			return err
		}
		w.position = new(change.GetPosition())
		var object kinds.Object
		if !change.GetDeleted() {
			object = w.ref.Kind.New()
			if err := proto.Unmarshal(change.GetObject(), object); err != nil {
				return err
			}
		}
		if err := w.see(object); err != nil || w.met {
			return err
		}
	}
	return nil
}

// see returns an error if the goal is out of reach.
func (w *awaited) see(object kinds.Object) error {
	w.object, w.met = object, w.condition.met(object)
	switch {
	case w.met || w.condition.survivesEnd:
		return nil
	case object == nil:
		return w.ref.NotFound()
	case hasEnded(object):
		return fmt.Errorf("%s, and that is final", describeState(object))
	}
	return nil
}

func hasEnded(object kinds.Object) bool {
	switch o := object.(type) {
	case *v1.Executable:
		return o.GetStatus().GetState().Ended()
	case *v1.Operation:
		return o.GetStatus().GetState() != v1.Operation_RUNNING
	}
	return false
}
