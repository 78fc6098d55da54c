package cli

import (
	"cmp"
	"context"
	"fmt"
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

// given is what the flags that verbs share have gathered.
type given struct {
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
	request func(given) (proto.Message, error)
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
		request, err := v.request(given{name: args[0], rest: args[1:], metadata: &v1.Metadata{Name: args[0], Labels: labels}, wait: durationpb.New(wait)})
		if err != nil {
			return err
		}
		var options []client.Option
		if commandID != "" {
			options = append(options, client.WithCommandID(commandID))
		}
		reply := v.kind.ReplyType().New().Interface()
		if err := c.Command(ctx, a.tenantFor(v.kind), v.kind, v.name, request, reply, options...); err != nil {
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
		return a.printOutcome(v, objectOf(v.kind, reply), !v.waits || wait > 0)
	})
	return cmd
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
	case v.name == subjects.Create && state == "":
		outcome = "created"
	case v.name == subjects.Create:
		outcome = "created, " + state
	}
	_, err := fmt.Fprintln(a.out, kinds.RefOf(object), outcome)
	return err
}

func (a *app) ownCommands(kind kinds.Kind) []*cobra.Command {
	switch kind {
	case kinds.Tenant:
		return a.tenantCommands()
	case kinds.Template:
		return []*cobra.Command{a.createTemplateCommand(), a.verbCommand(verb{
			kind: kind, name: subjects.Delete, short: "Delete a template that no actor uses",
			request: func(g given) (proto.Message, error) { return &v1.DeleteTemplateRequest{Name: g.name}, nil },
		})}
	case kinds.Actor:
		return a.actorCommands()
	case kinds.Executable:
		return a.executableCommands()
	case kinds.ReplicaSet:
		return a.replicaSetCommands()
	default:
		return nil
	}
}

func (a *app) tenantCommands() []*cobra.Command {
	return []*cobra.Command{
		a.verbCommand(verb{kind: kinds.Tenant, name: subjects.Create, short: "Create a tenant", waits: true, request: func(g given) (proto.Message, error) {
			return &v1.CreateTenantRequest{Metadata: g.metadata, Wait: g.wait}, nil
		}}),
		a.verbCommand(verb{kind: kinds.Tenant, name: subjects.Delete, short: "Delete a tenant that holds nothing", waits: true, request: func(g given) (proto.Message, error) {
			return &v1.DeleteTenantRequest{Name: g.name, Wait: g.wait}, nil
		}}),
	}
}

func (a *app) actorCommands() []*cobra.Command {
	var (
		spec     v1.ActorSpec
		selector map[string]string
		force    bool
	)
	create := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Create, short: "Create an actor, which sleeps until it is needed", request: func(g given) (proto.Message, error) {
		if len(selector) > 0 {
			spec.WorkerSelector = &v1.WorkerSelector{MatchLabels: selector}
		}
		return &v1.CreateActorRequest{Metadata: g.metadata, Spec: &spec}, nil
	}})
	create.Flags().StringVar(&spec.Template, "template", "", "the template to run (required)")
	create.Flags().StringToStringVar(&selector, "worker-selector", nil, "labels that its worker must have, as key=value")
	remove := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Delete, short: "Delete an actor and its snapshots", waits: true, request: func(g given) (proto.Message, error) {
		return &v1.DeleteActorRequest{Name: g.name, Wait: g.wait, Force: force}, nil
	}})
	remove.Flags().BoolVar(&force, "force", false, "delete it even while it is awake")
	return []*cobra.Command{
		create, remove, a.callCommand(), a.logsCommand(kinds.Actor), a.attachCommand(kinds.Actor),
		a.verbCommand(verb{kind: kinds.Actor, name: subjects.Resume, short: "Wake an actor", waits: true, request: func(g given) (proto.Message, error) {
			return &v1.ResumeActorRequest{Name: g.name, Wait: g.wait}, nil
		}}),
		a.verbCommand(verb{kind: kinds.Actor, name: subjects.Suspend, short: "Stop an actor's program and save its data", waits: true, request: func(g given) (proto.Message, error) {
			return &v1.SuspendActorRequest{Name: g.name, Wait: g.wait}, nil
		}}),
	}
}

func (a *app) createTemplateCommand() *cobra.Command {
	var (
		program             programFlags
		public              bool
		start, suspendAfter time.Duration
	)
	cmd := a.verbCommand(verb{kind: kinds.Template, name: subjects.Create, short: "Create a template that runs a program", request: func(g given) (proto.Message, error) {
		executable, err := a.specOf(&program, g.rest)
		spec := &v1.TemplateSpec{Executable: executable, StartTimeout: ifGiven(program.flags, "start-timeout", start)}
		if public {
			spec.Access = v1.TemplateSpec_PUBLIC
		}
		if after := ifGiven(program.flags, "suspend-after", suspendAfter); after != nil {
			spec.Idle = &v1.IdlePolicy{SuspendAfter: after}
		}
		return &v1.CreateTemplateRequest{Metadata: g.metadata, Spec: spec}, err
	}})
	program.takeProgram(cmd)
	cmd.Example = `  roost template create web --public -- sh -c 'exec python3 -m http.server --bind "$HOST" "$PORT"'`
	flags := cmd.Flags()
	flags.BoolVar(&public, "public", false, "let the router pass requests that have no token")
	flags.DurationVar(&suspendAfter, "suspend-after", 0, "suspend an actor after this long without a request")
	flags.DurationVar(&start, "start-timeout", 0, "how long the program may take to become ready, if not the server's default")
	return cmd
}
