package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/probe"
)

// program is one start of an actor. It lasts through pauses.
type program struct {
	run         *launch.Run
	templateUID string
	logs        *logs.Set
	address     string
	transport   *http.Transport
	idle        *v1.IdlePolicy
	// pausesMemory and suspendsMemory are set where the scope is FULL. A frozen process keeps its memory too.
	pausesMemory, suspendsMemory bool
	probes                       []*v1.HealthProbe
	volumes                      volumeDirs

	// Only the tender uses these.
	ready, restored bool
	// held is set while it is kept, frozen, with memory that has not been saved.
	held        bool
	lastResults []*v1.ProbeResult
	lastUse     time.Time

	// still is held while its state is copied, and read-held while a command starts or a copy is put in place.
	still sync.RWMutex

	mu       sync.Mutex
	reasons  freezeReason
	stopping bool
}

func (a *Agent) orderFor(ctx context.Context, f folder, actor *v1.Actor, template *v1.Template, volumes []launch.Path) launch.Order {
	// The actor's annotations outrank its template's.
	metadata := &v1.Metadata{Annotations: maps.Clone(template.GetMetadata().GetAnnotations())}
	proto.Merge(metadata, actor.GetMetadata())
	env := []*v1.EnvVar{{Name: "ROOST_TENANT", Value: metadata.GetTenant()}, {Name: "ROOST_ACTOR", Value: metadata.GetName()}}
	if traceparent := trace.From(ctx); traceparent != "" {
		env = append(env, &v1.EnvVar{Name: "TRACEPARENT", Value: traceparent})
	}
	return launch.Order{
		Spec: template.GetSpec().GetExecutable(), Metadata: metadata, Env: env,
		Folder: string(f), Logs: a.launcher.Logs(string(f)), Home: f.data(), Serves: true,
		Paths: append(volumes,
			launch.Path{Variable: "ROOST_DATA_DIR", Host: f.data(), Inside: sandboxes.DataDir},
			launch.Path{Variable: "ROOST_IDENTITY_DIR", Host: f.identity(), Inside: sandboxes.OwnDir, ReadOnly: true}),
		Limits:      cmp.Or(actor.GetStatus().GetLimits(), template.GetSpec().GetResources().GetLimits()),
		ImageDigest: template.GetStatus().GetImageDigest(), StartTimeout: a.startTimeout(template),
	}
}

// launch waits for the ports of other executables for as long as ctx allows.
func (a *Agent) launch(ctx context.Context, order launch.Order, template *v1.Template) (*program, error) {
	changed := make(chan struct{}, 1)
	peers := a.peers.watch(order.Metadata.GetTenant(), changed)
	defer peers.close()
	order.Peer = peers.find
	run, err := a.launcher.Prepare(order)
	for awaitsPeer(err) {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("it was still %w", err)
		case <-changed:
			run, err = a.launcher.Prepare(order)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := run.Start(ctx); err != nil {
		run.Close()
		return nil, err
	}
	a.guardDisk(run, order)
	return newProgram(run, order, template), nil
}

func newProgram(run *launch.Run, order launch.Order, template *v1.Template) *program {
	run.ForgetEnvironment()
	address, _ := run.MainAddress() // a run that serves has that port
	spec := template.GetSpec()
	return &program{
		templateUID: template.GetMetadata().GetUid(), volumes: volumesAmong(order.Paths),
		run: run, logs: order.Logs, address: address, transport: newTransport(run, address), idle: spec.GetIdle(), probes: order.Spec.GetHealthProbes(),
		pausesMemory: spec.GetSnapshots().GetOnPause() != v1.SnapshotSpec_DATA, suspendsMemory: run.Sandboxed() && spec.SuspendsMemory(), restored: order.Memory != "",
	}
}

// hasMemory reports whether there is a live sandbox whose memory is the actor's state. It takes a nil program.
func (p *program) hasMemory() bool {
	return p != nil && p.suspendsMemory && (p.ready || p.restored) && !p.run.HasExited()
}

func awaitsPeer(err error) bool {
	_, notYet := errors.AsType[*launch.NotYet](err)
	return notYet
}

// listening is the probe that every actor has, since the router needs its port.
var listening = []*v1.HealthProbe{{Type: v1.HealthProbe_TCP, Schedule: &v1.ProbeSchedule{Kind: v1.ProbeSchedule_UNTIL_SUCCESS}}}

// awaitReady returns a fault of the program if its probes have not all succeeded
// when ctx, which the timeout bounds, ends.
func (p *program) awaitReady(ctx context.Context, own *probe.Monitor, timeout time.Duration) error {
	port := probe.Start(probe.Config{Probes: listening, Target: p.run, Eager: true})
	defer port.Stop()
	for {
		listens, probes := port.Results().GetHealthStatus() == v1.Health_HEALTHY, own.Results()
		if listens && probes.GetHealthStatus() == v1.Health_HEALTHY {
			return nil
		}
		select {
		case <-port.Changed():
		case <-own.Changed():
		case <-p.run.Exited():
			if listens {
				return programFault("%s before it was ready", p.run.Exit())
			}
			return programFault("%s before it listened", p.run.Exit())
		case <-ctx.Done():
			if listens {
				return programFault("was not ready within %s%s", timeout, unmet(probes))
			}
			if p.restored {
				return programFault("did not answer within %s of its restore", timeout)
			}
			if p.run.Sandboxed() {
				return programFault("did not listen on $HOST:$PORT within %s; a sandbox cannot be reached on its localhost", timeout)
			}
			return programFault("did not listen on $HOST:$PORT (%s) within %s", p.address, timeout)
		}
	}
}

func unmet(probes *v1.ProbeResults) string {
	var text strings.Builder
	for _, result := range probes.GetResults() {
		if result.GetOutcome() != v1.ProbeResult_SUCCESS {
			fmt.Fprintf(&text, "; probe %q: %.512s", result.GetProbeName(), result.GetReason())
		}
	}
	if text.Len() == 0 {
		return "; a probe has not answered yet"
	}
	return text.String()
}
