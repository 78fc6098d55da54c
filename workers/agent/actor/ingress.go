package actor

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/inside"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	// exitTimeout is how long to wait, after a program has refused a connection, to see whether it has died.
	exitTimeout = 250 * time.Millisecond
	// preemptGrace is how long the open requests of a preempted actor get. It is short, since a request for another actor waits meanwhile.
	preemptGrace  = time.Second
	maxIdleListed = 256
	// maxExecs bounds the commands and copies in one actor. Each in a sandbox takes a process on the worker.
	maxExecs = 32
)

// activationOf returns nil unless that attempt of an actor may take requests.
func (m *Manager) activationOf(uid string, attempt uint64) *activation {
	m.mu.RLock()
	defer m.mu.RUnlock()
	r := m.runners[uid]
	if m.lapsed || r == nil || r.activation == nil || r.activation.actor.GetStatus().GetAttempt() != attempt {
		return nil
	}
	return r.activation
}

// Forward passes a request to an actor's program. If it returns false, it has written nothing and the caller may try again.
func (m *Manager) Forward(w http.ResponseWriter, r *http.Request, uid string, attempt uint64) bool {
	a := m.activationOf(uid, attempt)
	if a == nil || !a.requests.enter() {
		return false
	}
	defer a.requests.leave()
	return ingress.Hop{
		Name:       "the actor's program",
		Address:    a.program.address,
		Transport:  a.program.transport,
		Cut:        a.ctx,
		Prepare:    ingress.ToProgram,
		WillChange: a.endsSoon,
		Refused: func(response *http.Response) bool {
			response.Header.Del(ingress.HeaderRefused) // only a worker may ask the router to try again
			return false
		},
	}.Pass(w, r)
}

// endsSoon reports whether the program or the activation ends within exitTimeout.
func (a *activation) endsSoon() bool {
	select {
	case <-a.program.run.Exited():
	case <-a.ctx.Done():
	case <-time.After(exitTimeout):
		return false
	}
	return true
}

// ServeInside runs a command or a copy in an actor. That counts as an open request, and so keeps the actor awake.
func (m *Manager) ServeInside(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	a := m.activationOf(call.GetUid(), call.GetAttempt())
	if a == nil || !a.requests.enter() {
		return ingress.ErrNotNow
	}
	defer a.requests.leave()
	if !a.execs.enter() {
		return ingress.ErrNotNow
	}
	defer a.execs.leave()
	if a.execs.count() > maxExecs {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"%d commands and copies are under way in the actor, which is the most there can be", maxExecs)
	}
	// The server has allowed the call for one template, and that says nothing about a program from another.
	if allowedFor := call.GetTemplateUid(); allowedFor != "" && allowedFor != a.program.templateUID {
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the actor still runs its earlier template; restart it first")
	}
	f := m.folderOf(call.GetUid())
	return inside.Actor{
		Run:          a.program.run,
		DataDir:      f.data(),
		Scratch:      string(f),
		Awake:        a.ctx,
		Frozen:       a.program.frozen,
		SnapshotLock: a.program.snapshotLock.RLocker(),
		CopyTimeout:  m.config.Timeouts.Snapshot,
	}.Serve(w, r, call)
}

// Idle lists the actors that Evict would put to sleep, the longest idle first.
func (m *Manager) Idle() *v1.IdleActors {
	var entries []*v1.IdleActors_Entry
	m.mu.RLock()
	now := time.Now() // the same for all, or a delay between two would change their order
	for uid, r := range m.runners {
		a := r.activation
		if a == nil || m.lapsed || a.actor.GetStatus().GetGolden() {
			continue
		}
		if since, enough := a.requests.idleSince(m.config.EvictAfter); enough {
			entries = append(entries, &v1.IdleActors_Entry{
				Attempt:  &v1.IngressCall_Attempt{Uid: uid, Attempt: a.actor.GetStatus().GetAttempt()},
				Idle:     durationpb.New(now.Sub(since)),
				Reserved: a.actor.GetStatus().GetReserved(),
			})
		}
	}
	m.mu.RUnlock()
	slices.SortFunc(entries, func(x, y *v1.IdleActors_Entry) int {
		return cmp.Compare(y.GetIdle().AsDuration(), x.GetIdle().AsDuration())
	})
	return &v1.IdleActors{Entries: entries[:min(len(entries), maxIdleListed)]}
}

// Evict asks the server to put an actor to sleep if it is still idle, and returns ingress.ErrNotNow if it is not.
// The actor is paused if its template has pauses, and otherwise suspended.
func (m *Manager) Evict(uid string, attempt uint64) error {
	a := m.activationOf(uid, attempt)
	if a == nil || a.requests.closeIfIdle(m.config.EvictAfter) > 0 {
		return ingress.ErrNotNow
	}
	// The report must arrive even if the caller hangs up: the actor takes no more requests, and only the server can move it on.
	return m.reportIdle(m.node.Reporting, a, v1.Sleep_EVICTED, a.program.idle.GetPauseAfter() != nil)
}

// Preempt is Evict for an actor that need not be idle. Its open requests are aborted after preemptGrace.
func (m *Manager) Preempt(uid string, attempt uint64) error {
	a := m.activationOf(uid, attempt)
	if a == nil {
		return ingress.ErrNotNow
	}
	pause := a.program.idle.GetPauseAfter() != nil && !a.requests.isSaving()
	if err := m.report(m.node.Reporting, a.actor, idleReport(v1.Sleep_PREEMPTED, pause)); err != nil {
		return err
	}
	time.AfterFunc(preemptGrace, a.abort)
	return nil
}
