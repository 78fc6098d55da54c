package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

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

func (c *actorChanges) request(g given) (proto.Message, error) {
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
