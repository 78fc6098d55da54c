package cli

import (
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// templateFlags are a template's beyond its program.
type templateFlags struct {
	program                         programFlags
	public, stayCrashed             bool
	scope                           scopeFlag
	start, pauseAfter, suspendAfter time.Duration
	cpu, memory                     string
	volumes                         map[string]string
}

func (a *app) templateCommands() []*cobra.Command {
	var t templateFlags
	create := a.verbCommand(verb{kind: kinds.Template, name: subjects.Create, short: "Create a template that runs a program", request: func(g given) (proto.Message, error) {
		executable, err := a.specOf(&t.program, g.rest)
		if err != nil {
			return nil, err
		}
		return &v1.CreateTemplateRequest{Metadata: g.metadata, Spec: t.spec(executable)}, nil
	}})
	t.program.takeProgram(create)
	create.Example = `  roost template create web --public -- sh -c 'exec python3 -m http.server --bind "$HOST" "$PORT"'`
	flags := create.Flags()
	flags.BoolVar(&t.public, "public", false, "let the router pass requests that have no token")
	t.scope.bind(create)
	flags.DurationVar(&t.pauseAfter, "pause-after", 0, "pause an actor after this long without a request")
	flags.DurationVar(&t.suspendAfter, "suspend-after", 0, "suspend an actor after this long without a request")
	flags.DurationVar(&t.start, "start-timeout", 0, "how long the program may take to become ready, if not the worker's default")
	flags.BoolVar(&t.stayCrashed, "stay-crashed", false, "let no request wake an actor that has crashed")
	flags.StringVar(&t.cpu, "cpu", "", "what an awake actor takes of its worker's --cpu")
	flags.StringVar(&t.memory, "memory", "", "what an awake actor takes of its worker's --memory")
	flags.StringToStringVar(&t.volumes, "volume", nil, "a volume for each actor, as name=storage-class")
	return []*cobra.Command{create, a.verbCommand(verb{kind: kinds.Template, name: subjects.Delete, short: "Delete a template that no actor uses", request: func(g given) (proto.Message, error) {
		return &v1.DeleteTemplateRequest{Name: g.name}, nil
	}})}
}

// spec leaves out what is the default, so that it matches a manifest that does.
func (t *templateFlags) spec(executable *v1.ExecutableSpec) *v1.TemplateSpec {
	flags := t.program.flags
	spec := &v1.TemplateSpec{Executable: executable, StartTimeout: ifGiven(flags, "start-timeout", t.start), WorkerSelector: executable.GetWorkerSelector()}
	executable.WorkerSelector = nil
	if t.public {
		spec.Access = v1.TemplateSpec_PUBLIC
	}
	if flags.Changed("scope") {
		spec.Scope = v1.Visibility_Scope(t.scope)
	}
	if t.stayCrashed {
		spec.OnCrash = v1.TemplateSpec_STAY_CRASHED
	}
	if flags.Changed("pause-after") || flags.Changed("suspend-after") {
		spec.Idle = &v1.IdlePolicy{PauseAfter: ifGiven(flags, "pause-after", t.pauseAfter), SuspendAfter: ifGiven(flags, "suspend-after", t.suspendAfter)}
	}
	if t.cpu != "" || t.memory != "" {
		spec.Resources = &v1.ResourceRequirements{Limits: &v1.ResourceRequirements_Limits{Cpu: t.cpu, Memory: t.memory}}
	}
	for _, name := range slices.Sorted(maps.Keys(t.volumes)) {
		spec.Volumes = append(spec.Volumes, &v1.Volume{Name: name, StorageClass: t.volumes[name]})
	}
	return spec
}
