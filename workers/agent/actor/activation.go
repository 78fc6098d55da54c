package actor

import (
	"context"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/probe"
)

// execEndTimeout is how long commands and copies that have been aborted may take to end.
const execEndTimeout = 5 * time.Second

// activation is the time within one attempt in which a program takes requests.
type activation struct {
	actor   *v1.Actor
	program *program
	probes  *probe.Monitor
	// requests counts all open requests, and execs those of them that are commands or copies.
	requests, execs requestTracker
	// ctx ends with abort, and so do the requests that are still open then.
	ctx   context.Context
	abort context.CancelFunc
}

// activate lets the program take the requests of the actor's attempt. The probes of one that is starting run eagerly.
func (r *runner) activate(actor *v1.Actor, starting bool) {
	p := r.program
	a := &activation{actor: actor, program: p}
	a.probes = probe.Start(probe.Config{Probes: p.probes, Target: p.run, Known: p.lastResults, Eager: starting})
	a.ctx, a.abort = context.WithCancel(context.Background())
	r.manager.mu.Lock()
	defer r.manager.mu.Unlock()
	r.activation = a
	a.requests.applyStatus(r.status)
}

// deactivate ends the activation, if there is one. Open requests get until drain has passed or ctx ends, and are then aborted.
func (r *runner) deactivate(ctx context.Context, drain time.Duration) {
	a := r.activation
	if a == nil {
		return
	}
	r.manager.mu.Lock()
	r.activation = nil
	r.manager.mu.Unlock()
	p := a.program
	select {
	case <-a.requests.close():
	case <-a.ctx.Done():
	case <-p.run.Exited():
	case <-ctx.Done():
	case <-time.After(drain):
	}
	a.abort()
	// No command may be frozen half ended, and no copy may write while the data directory is saved.
	select {
	case <-a.execs.close():
	case <-time.After(execEndTimeout):
	}
	a.probes.Stop()
	p.transport.CloseIdleConnections()
	p.lastResults = a.probes.Results().GetResults()
	p.lastUse = a.requests.lastUse()
}
