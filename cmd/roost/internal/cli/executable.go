package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) executableCommands() []*cobra.Command {
	const kind = kinds.Executable
	program := programFlags{startsHere: true}
	create := a.verbCommand(verb{kind: kind, name: subjects.Create, short: "Start one run of a program", waits: true, request: func(g verbInput) (proto.Message, error) {
		spec, err := a.specOf(&program, g.rest)
		return &v1.CreateExecutableRequest{Metadata: g.metadata, Spec: spec, Wait: g.wait}, err
	}})
	program.takeProgram(create)
	create.Example = `  roost executable create web -- python3 -m http.server '{{portForServing "http"}}'`

	var force bool
	stop := a.verbCommand(verb{kind: kind, name: subjects.Stop, short: "Stop a run and all that it started", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.StopExecutableRequest{Name: g.name, Wait: g.wait, Force: force}, nil
	}})
	remove := a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Stop a run, and delete it and its logs", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.DeleteExecutableRequest{Name: g.name, Wait: g.wait, Force: force}, nil
	}})
	for _, cmd := range []*cobra.Command{stop, remove} {
		cmd.Flags().BoolVar(&force, "force", false, "send SIGKILL at once")
	}
	return []*cobra.Command{create, stop, remove, a.logsCommand(kind), a.attachCommand(kind)}
}

// startFailure turns what the API answers without an error into one that a script sees.
func startFailure(object kinds.Object) error {
	switch o := object.(type) {
	case *v1.Executable:
		if o.GetStatus().GetState() == v1.Executable_FAILED_TO_START {
			return fmt.Errorf("%s is FAILED_TO_START: %s", kinds.RefOf(o), o.GetStatus().GetMessage())
		}
	case *v1.ReplicaSet:
		if failed := o.GetStatus().GetFailedReplicas(); failed > 0 {
			return fmt.Errorf("%s has %d replicas that did not start; %s", kinds.RefOf(o), failed, o.GetStatus().GetMessage())
		}
	}
	return nil
}

func (a *app) replicaSetCommands() []*cobra.Command {
	const kind = kinds.ReplicaSet
	var (
		program  = programFlags{startsHere: true}
		spec     = v1.ReplicaSetSpec{Replicas: new(int32), Template: &v1.ReplicaTemplate{}}
		restarts string
	)
	create := a.verbCommand(verb{kind: kind, name: subjects.Create, short: "Keep a number of runs of a program", waits: true, request: func(g verbInput) (_ proto.Message, err error) {
		word, err := codec.ParseWord(restarts, []string{"never", "on_failure", "always"})
		if err != nil {
			return nil, fmt.Errorf("--restart %w", err)
		}
		spec.RestartPolicy = map[string]v1.ReplicaSetSpec_RestartPolicy{"on_failure": v1.ReplicaSetSpec_ON_FAILURE, "always": v1.ReplicaSetSpec_ALWAYS}[word]
		spec.Template.Spec, err = a.specOf(&program, g.rest)
		return &v1.CreateReplicaSetRequest{Metadata: g.metadata, Spec: &spec, Wait: g.wait}, err
	}})
	program.takeProgram(create)
	create.Flags().Int32Var(spec.Replicas, "replicas", 1, "how many runs")
	create.Flags().StringVar(&restarts, "restart", "never", "when to replace a run that has ended: never, on-failure or always")
	create.Flags().BoolVar(&spec.StopOnScaleDown, "stop-on-scale-down", false, "stop and keep a run that is no longer needed, in place of deleting it")

	var replicas int64
	scale := a.verbCommand(verb{kind: kind, name: subjects.Scale, short: "Set the number of runs", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.ScaleReplicaSetRequest{Name: g.name, Wait: g.wait, Replicas: new(int32(replicas))}, nil
	}})
	scale.Use = "scale NAME COUNT"
	scale.Args = func(_ *cobra.Command, args []string) (err error) {
		if len(args) == 2 {
			replicas, err = strconv.ParseInt(args[1], 10, 32)
		}
		if len(args) != 2 || err != nil {
			return fmt.Errorf("give a NAME and a COUNT, not %q", args)
		}
		return nil
	}
	return []*cobra.Command{create, scale, a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete a set and all its runs", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.DeleteReplicaSetRequest{Name: g.name, Wait: g.wait}, nil
	}})}
}
