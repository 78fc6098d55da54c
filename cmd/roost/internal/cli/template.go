package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

// templateFlags are a template's beyond its program.
type templateFlags struct {
	program                         programFlags
	public, stayCrashed, dataOnly   bool
	golden, noGolden                bool
	onWorkerLoss                    workerLossFlag
	scope                           scopeFlag
	maxUnsavedAge                   time.Duration
	calls                           []string
	start, pauseAfter, suspendAfter time.Duration
	volumes                         map[string]string
	from                            string
}

// workerLossFlag is the value of --on-worker-loss.
type workerLossFlag v1.TemplateSpec_OnWorkerLoss

func (f *workerLossFlag) String() string {
	if *f == 0 {
		return ""
	}
	return v1.TemplateSpec_OnWorkerLoss(*f).String()
}

func (f *workerLossFlag) Type() string { return "policy" }

func (f *workerLossFlag) Set(text string) error {
	word, err := codec.ParseWord(text, []string{v1.TemplateSpec_WAIT.String(), v1.TemplateSpec_RESTORE.String()})
	*f = workerLossFlag(v1.TemplateSpec_OnWorkerLoss_value[word])
	return err
}

func (a *app) templateCommands() []*cobra.Command {
	var t templateFlags
	create := a.verbCommand(verb{kind: kinds.Template, name: subjects.Create, short: "Create a template that runs a program", waits: true, send: func(ctx context.Context, g verbInput, options ...client.Option) (proto.Message, error) {
		spec, err := a.specWithCode(g, &t)
		if err != nil {
			return nil, err
		}
		defer a.showDelays(ctx, g)()
		return g.client.CreateTemplate(ctx, a.tenant, &v1.CreateTemplateRequest{Metadata: g.metadata, Spec: spec, Wait: g.wait}, options...)
	}})
	t.program.takeProgram(create)
	create.Example = `  roost template create web --public -- sh -c 'exec python3 -m http.server --bind "$HOST" "$PORT"'
  roost template create notes --from ./notes -- python3 app.py
  roost template create agent --sandbox --mount ./agent:/app --memory 512Mi --internet -- python3 /app/main.py`
	flags := create.Flags()
	flags.StringVar(&t.from, "from", "", "a folder of code to ship, which its programs have at $ROOST_CODE_DIR")
	flags.BoolVar(&t.public, "public", false, "let the router pass requests that have no token")
	t.scope.bind(create)
	flags.DurationVar(&t.pauseAfter, "pause-after", 0, "pause an actor after this long without a request")
	flags.DurationVar(&t.suspendAfter, "suspend-after", 0, "suspend an actor after this long without a request")
	flags.DurationVar(&t.maxUnsavedAge, "max-unsaved-age", v1.DefaultMaxUnsavedAge, "take a snapshot of an actor whose state has been unsaved for this long; 0 for never")
	flags.Var(&t.onWorkerLoss, "on-worker-loss", "an actor with unsaved work on a lost worker is to WAIT (default), or to RESTORE its latest snapshot")
	flags.StringSliceVar(&t.calls, "calls", nil, "actors of their own tenant that its actors may call, as NAME or PREFIX*")
	flags.DurationVar(&t.start, "start-timeout", 0, "how long the program may take to become ready, if not the worker's default")
	flags.BoolVar(&t.stayCrashed, "stay-crashed", false, "let no request wake an actor that has crashed")
	flags.BoolVar(&t.dataOnly, "data-only", false, "have a sandbox's suspend save only its data directory")
	flags.BoolVar(&t.golden, "golden", false, "start new sandboxes from one snapshot; they share its keys and random generators")
	flags.BoolVar(&t.noGolden, "no-golden", false, "make no golden snapshot, which is the default")
	flags.StringToStringVar(&t.volumes, "volume", nil, "a volume for each actor, as name=storage-class")
	prepare := a.verbCommand(verb{
		kind: kinds.Template, name: subjects.Prepare, short: "Make a sandbox's golden snapshot again, and pin its image if that has failed", waits: true,
		send: func(ctx context.Context, g verbInput, options ...client.Option) (proto.Message, error) {
			defer a.showDelays(ctx, g)()
			return g.client.PrepareTemplate(ctx, a.tenant, &v1.PrepareTemplateRequest{Name: g.name, Wait: g.wait}, options...)
		},
	})
	var force bool
	remove := a.verbCommand(verb{kind: kinds.Template, name: subjects.Delete, short: "Delete a template that no actor uses", request: func(g verbInput) (proto.Message, error) {
		return &v1.DeleteTemplateRequest{Name: g.name, Force: force}, nil
	}})
	remove.Flags().BoolVar(&force, "force", false, "delete it even if actors could still be reverted to it")
	return []*cobra.Command{create, a.uploadCommand(), prepare, remove}
}

// showDelays says what holds a template's preparation up, until stop is called.
func (a *app) showDelays(ctx context.Context, g verbInput) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var telling sync.WaitGroup
	telling.Go(func() {
		for told := ""; ; {
			if waits.Sleep(ctx, time.Second) != nil {
				return
			}
			template, _ := client.Get[*v1.Template](ctx, g.client, a.tenant, g.name) // the command itself reports faults
			if status := template.GetStatus(); status.GetState() == v1.Template_PREPARING && status.GetMessage() != told {
				told = status.GetMessage()
				a.notice("preparing: %s", cmp.Or(told, "going on"))
			}
		}
	})
	return func() {
		cancel()
		telling.Wait()
	}
}

// spec leaves out what is the default, so that it matches a manifest that does.
func (t *templateFlags) spec(executable *v1.ExecutableSpec) *v1.TemplateSpec {
	flags := t.program.flags
	spec := &v1.TemplateSpec{Executable: executable, StartTimeout: ifGiven(flags, "start-timeout", t.start), WorkerSelector: executable.GetWorkerSelector()}
	executable.WorkerSelector = nil
	spec.Calls, spec.MaxUnsavedAge = t.calls, ifGiven(flags, "max-unsaved-age", t.maxUnsavedAge)
	spec.OnWorkerLoss = v1.TemplateSpec_OnWorkerLoss(t.onWorkerLoss)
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
	if limits := executable.GetSandbox().GetLimits(); limits != nil {
		spec.Resources, executable.Sandbox.Limits = &v1.ResourceRequirements{Limits: limits}, nil
		executable.Sandbox = unlessEmpty(executable.GetSandbox())
	}
	snapshots := &v1.SnapshotPolicy{Golden: t.golden, NoGolden: t.noGolden}
	if t.dataOnly {
		snapshots.OnSuspend = v1.SnapshotSpec_DATA
	}
	spec.Snapshots = unlessEmpty(snapshots)
	for _, name := range slices.Sorted(maps.Keys(t.volumes)) {
		spec.Volumes = append(spec.Volumes, &v1.Volume{Name: name, StorageClass: t.volumes[name]})
	}
	return spec
}
