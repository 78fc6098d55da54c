package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const defaultWait = time.Minute

// verbInput is what the flags that verbs share have gathered.
type verbInput struct {
	// These are for a verb that reads something to print, or uploads first.
	ctx    context.Context
	client *client.Client

	name     string
	rest     []string
	metadata *v1.Metadata
	wait     *durationpb.Duration
}

// verb is a command that sends one request.
type verb struct {
	kind  kinds.Kind
	name  subjects.Verb
	short string
	// waits is set if the goal comes after the reply would.
	waits   bool
	request func(verbInput) (proto.Message, error)
	// send, in place of request, returns the reply of something that takes more than one.
	send func(context.Context, verbInput, ...client.Option) (proto.Message, error)
	// print, if set, shows the reply in place of the object's state.
	print func(reply proto.Message) error
}

func (a *app) verbCommand(v verb) *cobra.Command {
	var (
		wait      time.Duration
		commandID string
		labels    map[string]string
	)
	cmd := &cobra.Command{Use: string(v.name) + " NAME", Short: v.short, Args: oneName}
	cmd.Flags().StringVar(&commandID, "command-id", "", "apply the command once, however often it is run with this id")
	if v.waits {
		cmd.Flags().DurationVar(&wait, "wait", defaultWait, "how long to wait for the outcome; 0 returns once the command is durable")
	}
	if v.name == subjects.Create {
		cmd.Flags().StringToStringVarP(&labels, "label", "l", nil, "labels, as key=value")
	}
	if v.name == subjects.Delete {
		cmd.Aliases = []string{"rm"}
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		var options []client.Option
		if commandID != "" {
			options = append(options, client.WithCommandID(commandID))
		}
		reply, err := a.send(ctx, v, verbInput{
			ctx: ctx, client: c, name: args[0], rest: args[1:], metadata: &v1.Metadata{Name: args[0], Labels: labels}, wait: durationpb.New(wait),
		}, options)
		if err != nil {
			return err
		}
		var failure error
		if v.name == subjects.Create || v.name == subjects.Scale {
			failure = startFailure(objectOf(v.kind, reply))
		}
		if a.format != formatTable {
			return cmp.Or(a.printMessage(reply), failure)
		}
		if failure != nil {
			return failure
		}
		if v.print != nil {
			return v.print(reply)
		}
		return a.printOutcome(v, objectOf(v.kind, reply), !v.waits || wait > 0)
	})
	if slices.Contains(destructiveVerbs, v.name) {
		a.requireConfirmation(cmd, v)
	}
	return cmd
}

func (a *app) send(ctx context.Context, v verb, g verbInput, options []client.Option) (proto.Message, error) {
	if v.send != nil {
		return v.send(ctx, g, options...)
	}
	request, err := v.request(g)
	if err != nil {
		return nil, err
	}
	if v.waits {
		defer a.showProgress(ctx, g.client, v.kind.Ref(a.tenantFor(v.kind), g.name))()
	}
	reply := v.kind.ReplyType().New().Interface()
	return reply, g.client.Command(ctx, a.tenantFor(v.kind), v.kind, v.name, request, reply, options...)
}

func objectOf(kind kinds.Kind, reply proto.Message) kinds.Object {
	message := reply.ProtoReflect()
	object, _ := message.Get(message.Descriptor().Fields().ByJSONName(string(kind))).Message().Interface().(kinds.Object)
	return object
}

func (a *app) printOutcome(v verb, object kinds.Object, finished bool) error {
	state, _ := v.kind.Status(object)
	outcome := "is " + state
	switch {
	case v.name == subjects.Delete && finished:
		outcome = "deleted"
	case v.name == subjects.Revoke:
		outcome = "revoked"
	case v.name == subjects.Update:
		outcome = "updated"
	case v.name == subjects.Create && state == "":
		outcome = "created"
	case v.name == subjects.Create || v.name == subjects.Fork:
		outcome = "created, " + state
	}
	_, err := fmt.Fprintln(a.out, kinds.RefOf(object), outcome)
	return err
}

func (a *app) ownCommands(kind kinds.Kind) []*cobra.Command {
	switch kind {
	case kinds.Tenant:
		return a.tenantCommands()
	case kinds.Operation:
		return a.operationCommands()
	case kinds.Template:
		return a.templateCommands()
	case kinds.Token:
		return a.tokenCommands()
	case kinds.Secret:
		return a.secretCommands()
	case kinds.Tag:
		return a.tagCommands()
	case kinds.Snapshot:
		return a.snapshotCommands()
	case kinds.Worker:
		return a.workerCommands()
	case kinds.Actor:
		return a.actorCommands()
	case kinds.Executable:
		return a.executableCommands()
	case kinds.ReplicaSet:
		return a.replicaSetCommands()
	case kinds.Pool:
		return a.poolCommands()
	case kinds.Application:
		return a.applicationCommands()
	case kinds.Item:
		return a.itemCommands()
	default:
		return a.deleteCommands(kind)
	}
}

// deleteCommands has the delete of a kind that needs no flags for it, or nothing if the kind has none.
func (a *app) deleteCommands(kind kinds.Kind) []*cobra.Command {
	if kind.DeleteRequest("", false) == nil {
		return nil
	}
	request := func(input verbInput) (proto.Message, error) { return kind.DeleteRequest(input.name, false), nil }
	return []*cobra.Command{a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete a " + string(kind), request: request})}
}
