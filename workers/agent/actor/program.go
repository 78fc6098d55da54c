package actor

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/probe"
)

// program is one launch of an actor's process or sandbox. It lasts through pauses.
type program struct {
	run         node.Run
	templateUID string
	logs        *logs.Set
	address     string
	transport   *http.Transport
	idle        *v1.IdlePolicy
	probes      []*v1.HealthProbe
	volumes     volumeSet
	// pausesMemory is set if a pause freezes the program and does not stop it. That works for a process too.
	pausesMemory bool
	// suspendsMemory is set if a suspend saves its memory. That takes a sandbox.
	suspendsMemory bool
	// restored is set if it was launched from a checkpoint.
	restored bool

	// Only the runner's goroutine uses these.

	// ready is set once it has listened and passed its probes.
	ready bool
	// onlyCopy is set if it was restored from a checkpoint that is in no snapshot. It has work to lose even before it is ready.
	onlyCopy bool
	// preserved is set while it is kept frozen only because its memory has not been saved.
	preserved bool
	// lastResults and lastUse are from its last activation.
	lastResults []*v1.ProbeResult
	lastUse     time.Time

	// snapshotLock is held while a live snapshot copies its state. It is read-held
	// while a command starts or a copied file is put in place, so that no snapshot has half of either.
	snapshotLock sync.RWMutex

	mu       sync.Mutex
	reasons  freezeReason
	stopping bool
}

func (m *Manager) newProgram(run node.Run, options launch.Input, template *v1.Template) *program {
	run.ForgetEnvironment()
	address, _ := run.MainAddress() // a run that serves always has one
	spec := template.GetSpec()
	return &program{
		run:            run,
		templateUID:    template.GetMetadata().GetUid(),
		logs:           options.Logs,
		address:        address,
		transport:      newTransport(run, address),
		idle:           spec.GetIdle(),
		probes:         options.Spec.GetHealthProbes(),
		volumes:        volumesAmong(m.node.Name, options.Paths),
		pausesMemory:   spec.GetSnapshots().GetOnPause() != v1.SnapshotSpec_DATA,
		suspendsMemory: run.Sandboxed() && spec.SuspendsMemory(),
		restored:       options.Memory != "",
	}
}

// hasMemory reports whether there is a live sandbox whose memory is part of the actor's state. The program may be nil.
func (p *program) hasMemory() bool {
	return p != nil && p.suspendsMemory && (p.ready || p.restored) && !p.run.HasExited()
}

// listenProbe is the probe that every actor has, since the router needs its port.
var listenProbe = []*v1.HealthProbe{{Type: v1.HealthProbe_TCP, Schedule: &v1.ProbeSchedule{Kind: v1.ProbeSchedule_UNTIL_SUCCESS}}}

// awaitReady returns nil once the program listens and its own probes have all succeeded. It fails if
// the program exits or ctx ends first. The timeout is the one that bounds ctx, and is only for the message.
func (p *program) awaitReady(ctx context.Context, own *probe.Monitor, timeout time.Duration) error {
	port := probe.Start(probe.Config{Probes: listenProbe, Target: p.run, Eager: true})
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
				return programError("%s before it was ready", p.run.Exit())
			}
			return programError("%s before it listened", p.run.Exit())
		case <-ctx.Done():
			switch {
			case listens:
				return programError("was not ready within %s%s", timeout, describeFailing(probes))
			case p.restored:
				return programError("did not answer within %s of its restore", timeout)
			case p.run.Sandboxed():
				return programError("did not listen on $HOST:$PORT within %s; a sandbox cannot be reached on its localhost", timeout)
			default:
				return programError("did not listen on $HOST:$PORT (%s) within %s", p.address, timeout)
			}
		}
	}
}

func describeFailing(probes *v1.ProbeResults) string {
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
