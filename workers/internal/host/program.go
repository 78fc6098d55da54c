package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/trace"
	"github.com/roost/roost/workers/internal/launch"
	"github.com/roost/roost/workers/internal/logs"
	"github.com/roost/roost/workers/internal/probe"
)

// folder is all that a worker keeps of one actor.
type folder string

func (a *Agent) folderOf(uid string) folder { return folder(filepath.Join(a.actorsDir(), uid)) }

func (f folder) data() string { return filepath.Join(string(f), "data") }

// program is one start of an actor. It lasts through pauses.
type program struct {
	run       *launch.Run
	logs      *logs.Set
	address   string
	transport *http.Transport
	idle      *v1.IdlePolicy
	probes    []*v1.HealthProbe

	// Only the tender uses these.
	ready       bool
	lastResults []*v1.ProbeResult
	lastUse     time.Time

	mu       sync.Mutex
	reasons  freezeReason
	stopping bool
}

func (a *Agent) orderFor(ctx context.Context, actor *v1.Actor, template *v1.Template, env []*v1.EnvVar) launch.Order {
	// The actor's annotations outrank its template's.
	metadata := &v1.Metadata{Annotations: maps.Clone(template.GetMetadata().GetAnnotations())}
	proto.Merge(metadata, actor.GetMetadata())
	f := a.folderOf(metadata.GetUid())
	env = append(env, &v1.EnvVar{Name: "ROOST_DATA_DIR", Value: f.data()},
		&v1.EnvVar{Name: "ROOST_TENANT", Value: metadata.GetTenant()}, &v1.EnvVar{Name: "ROOST_ACTOR", Value: metadata.GetName()})
	if traceparent := trace.From(ctx); traceparent != "" {
		env = append(env, &v1.EnvVar{Name: "TRACEPARENT", Value: traceparent})
	}
	return launch.Order{
		Spec: template.GetSpec().GetExecutable(), Metadata: metadata, Env: env,
		Folder: string(f), Logs: a.launcher.Logs(string(f)), Home: f.data(), Serves: true,
	}
}

// launch waits for the ports of other executables for as long as ctx allows.
func (a *Agent) launch(ctx context.Context, order launch.Order, template *v1.Template) (*program, error) {
	changed := make(chan struct{}, 1)
	peers := a.peers.watch(order.Metadata.GetTenant(), changed)
	defer peers.close()
	order.Peer = peers.find
	run, err := a.launcher.Prepare(order)
	for waits(err) {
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
	address, err := run.MainAddress()
	if err == nil {
		err = run.Start(ctx)
	}
	if err != nil {
		run.Close()
		return nil, err
	}
	run.ForgetEnvironment()
	parsed, _ := netip.ParseAddrPort(address) // a host name only goes without pacing
	return &program{
		run: run, logs: order.Logs, address: address, transport: newTransport(int(parsed.Port())),
		idle: template.GetSpec().GetIdle(), probes: order.Spec.GetHealthProbes(),
	}, nil
}

func waits(err error) bool {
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
