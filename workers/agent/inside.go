package agent

import (
	"net/http"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/inside"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	// maxInside bounds the commands and copies in one actor. Each in a sandbox takes a process of the worker's.
	maxInside = 32
	// insidePatience is how long those that have been cut off may take to end.
	insidePatience = 5 * time.Second
)

// ServeInside implements ingress.Ingress. It counts as an open request, and so keeps the actor awake.
func (a *Agent) ServeInside(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	v := a.visitOf(call.GetUid(), call.GetAttempt())
	if v == nil || !v.gate.enter() {
		return ingress.ErrNotNow
	}
	defer v.gate.leave()
	if !v.inside.enter() {
		return ingress.ErrNotNow
	}
	defer v.inside.leave()
	if v.inside.count() > maxInside {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d commands and copies are under way in the actor, which is the most there can be", maxInside)
	}
	if judged := call.GetTemplateUid(); judged != "" && judged != v.program.templateUID {
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the actor still runs its earlier template; restart it first")
	}
	folder := a.folderOf(call.GetUid())
	return inside.Actor{
		Run: v.program.run, DataDir: folder.data(), Scratch: string(folder), Awake: v.open, Frozen: v.program.frozen,
		Moving: v.program.still.RLocker(), CopyTimeout: a.config.Timeouts.Snapshot,
	}.Serve(w, r, call)
}

// awaitInside comes after the cut, so that nothing is frozen half ended, or writes while the data directory is saved.
func (v *visit) awaitInside() {
	select {
	case <-v.inside.close():
	case <-time.After(insidePatience):
	}
}

func (g *gate) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open
}

func (p *program) frozen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reasons != 0 && !p.stopping
}
