package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) actorCommands() []*cobra.Command {
	const kind = kinds.Actor
	var (
		force, boot, upgrade, keepTemplate bool
		snapshot                           string
	)
	resume := a.verbCommand(verb{kind: kind, name: subjects.Resume, short: "Wake an actor", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.ResumeActorRequest{Name: g.name, Wait: g.wait, Force: force, Boot: boot}, nil
	}})
	resume.Flags().BoolVar(&force, "force", false, "go on without unsaved work or volumes on a worker that is down, and without memory that cannot be restored")
	resume.Flags().BoolVar(&boot, "boot", false, "do not start from the template's golden snapshot")
	revert := a.verbCommand(verb{kind: kind, name: subjects.Revert, short: "Drop all of an actor's state that is newer than a snapshot", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.RevertActorRequest{Name: g.name, Wait: g.wait, Snapshot: snapshot, Upgrade: upgrade, KeepTemplate: keepTemplate}, nil
	}})
	revert.Flags().StringVar(&snapshot, "snapshot", "", "one of its snapshots (default: the latest)")
	revert.Flags().BoolVar(&upgrade, "upgrade", false, "go back to the template and data from before its last upgrade")
	revert.Flags().BoolVar(&keepTemplate, "keep-template", false, "do not go back to the snapshot's template too")
	remove := a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete an actor, its volumes and its untagged snapshots", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.DeleteActorRequest{Name: g.name, Wait: g.wait, Force: force}, nil
	}})
	remove.Flags().BoolVar(&force, "force", false, "delete it even while it is awake or paused")
	return append([]*cobra.Command{
		a.restartCommand(), a.upgradeCommand(),
		a.createActorCommand(), a.updateActorCommand(), a.forkCommand(), resume, revert, remove, a.callCommand(), a.logsCommand(kind), a.attachCommand(kind),
		a.execCommand(), a.copyCommand(),
		a.verbCommand(verb{kind: kind, name: subjects.Pause, short: "Freeze an actor, which frees its slot and keeps its memory", waits: true, request: func(g verbInput) (proto.Message, error) {
			return &v1.PauseActorRequest{Name: g.name, Wait: g.wait}, nil
		}}),
		a.verbCommand(verb{kind: kind, name: subjects.Suspend, short: "Save an actor's state in a snapshot, and end its program", waits: true, request: func(g verbInput) (proto.Message, error) {
			return &v1.SuspendActorRequest{Name: g.name, Wait: g.wait}, nil
		}}),
	}, a.scheduleCommands()...)
}

func workerSelector(labels map[string]string) *v1.WorkerSelector {
	if len(labels) == 0 {
		return nil
	}
	return &v1.WorkerSelector{MatchLabels: labels}
}

func (a *app) createActorCommand() *cobra.Command {
	var (
		template, tag string
		env           envFlags
		ttl           time.Duration
		selector      map[string]string
	)
	cmd := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Create, short: "Create an actor, which sleeps until it is needed", request: func(g verbInput) (proto.Message, error) {
		own, err := env.variables()
		spec := &v1.ActorSpec{Template: template, WorkerSelector: workerSelector(selector), Env: own}
		if tag != "" {
			spec.SourceTag = tagReference(tag)
		}
		request := &v1.CreateActorRequest{Metadata: g.metadata, Spec: spec}
		if ttl != 0 {
			request.Ttl = durationpb.New(ttl)
		}
		return request, err
	}})
	env.bind(cmd)
	cmd.Flags().StringVar(&template, "template", "", "the template to run, as NAME or TENANT/NAME (required)")
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "delete it, with its data, this long from now")
	cmd.Flags().StringVar(&tag, "from-tag", "", "start from a tag's snapshot, as NAME or TENANT/NAME")
	cmd.Flags().StringToStringVar(&selector, "worker-selector", nil, "labels that its worker must have, as key=value")
	return cmd
}

func (a *app) forkCommand() *cobra.Command {
	var snapshot string
	cmd := a.verbCommand(verb{
		kind: kinds.Actor, name: subjects.Fork, short: "Create an actor with another's state, as it is now", waits: true,
		send: func(ctx context.Context, g verbInput, options ...client.Option) (proto.Message, error) {
			return g.client.ForkActor(ctx, a.tenant, &v1.ForkActorRequest{From: g.name, Name: g.rest[0], Snapshot: snapshot, Wait: g.wait}, options...)
		},
	})
	cmd.Use = "fork NAME NEW-NAME"
	cmd.Long = cmd.Short + ".\n\nAn actor that is awake or paused stays so: a snapshot is taken of it as it is."
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 2 {
			return errors.New("give the NAME of an actor and a NEW-NAME")
		}
		return nil
	}
	cmd.Flags().StringVar(&snapshot, "snapshot", "", "fork from one of its snapshots")
	return cmd
}

// actorChanges are the flags of an actor's update. The server merges them into the actor.
type actorChanges struct {
	template                                 string
	env                                      envFlags
	labels, selector                         map[string]string
	annotations                              []string
	removeEnv, removeLabel, removeAnnotation []string
	anyWorker                                bool
}

func (a *app) updateActorCommand() *cobra.Command {
	var c actorChanges
	cmd := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Update, short: "Change an actor's template, env, labels, annotations or worker selector", request: c.request})
	c.env.bind(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.template, "template", "", "the template that it starts at its next wake, over its own data")
	flags.StringSliceVar(&c.removeEnv, "remove-env", nil, "names of variables to remove")
	flags.StringToStringVarP(&c.labels, "label", "l", nil, "labels to set, as key=value")
	flags.StringSliceVar(&c.removeLabel, "remove-label", nil, "keys of labels to remove")
	flags.StringArrayVar(&c.annotations, "annotation", nil, "an annotation to set, as key=value")
	flags.StringSliceVar(&c.removeAnnotation, "remove-annotation", nil, "keys of annotations to remove")
	flags.StringToStringVar(&c.selector, "worker-selector", nil, "labels that its worker must have from the next resume on")
	flags.BoolVar(&c.anyWorker, "any-worker", false, "remove its worker selector")
	cmd.MarkFlagsOneRequired("template", "env", "secret", "remove-env", "label", "remove-label", "annotation", "remove-annotation", "worker-selector", "any-worker")
	cmd.MarkFlagsMutuallyExclusive("worker-selector", "any-worker")
	return cmd
}

func (c *actorChanges) request(g verbInput) (proto.Message, error) {
	env, err := c.env.variables()
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{}
	for _, pair := range c.annotations {
		key, value, paired := strings.Cut(pair, "=")
		if !paired {
			return nil, exitError{exitUsage, fmt.Errorf("--annotation %q is not key=value", pair)}
		}
		annotations[key] = value
	}
	mask := &fieldmaskpb.FieldMask{}
	if c.template != "" {
		mask.Paths = append(mask.Paths, "spec.template")
	}
	if len(c.selector) > 0 || c.anyWorker {
		mask.Paths = append(mask.Paths, "spec.workerSelector")
	}
	return &v1.UpdateActorRequest{
		Name: g.name, UpdateMask: mask, Merge: true,
		Metadata:     &v1.Metadata{Labels: c.labels, Annotations: annotations},
		Spec:         &v1.ActorSpec{Template: c.template, Env: env, WorkerSelector: workerSelector(c.selector)},
		RemoveLabels: c.removeLabel, RemoveAnnotations: c.removeAnnotation, RemoveEnv: c.removeEnv,
	}, nil
}
