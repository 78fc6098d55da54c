package agent

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	// exitPatience is how long a program that refuses a connection gets to turn out dead.
	exitPatience = 250 * time.Millisecond
	// firstRequestPatience is how long an actor that has just woken may wait for the request that woke it.
	firstRequestPatience = 500 * time.Millisecond
	// preemptGrace is how long the open requests of a preempted actor get. A request for another waits meanwhile.
	preemptGrace  = time.Second
	maxIdleListed = 256
)

// visitOf returns nil unless that attempt may take requests.
func (a *Agent) visitOf(uid string, attempt uint64) *visit {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if t := a.tenders[uid]; t != nil && t.visit != nil && t.visit.actor.GetStatus().GetAttempt() == attempt && !a.lapsed {
		return t.visit
	}
	return nil
}

// Forward implements ingress.Ingress.
func (a *Agent) Forward(w http.ResponseWriter, r *http.Request, uid string, attempt uint64) bool {
	v := a.visitOf(uid, attempt)
	if v == nil || !v.gate.enter() {
		return false
	}
	defer v.gate.leave()
	return ingress.Hop{
		Name: "the actor's program", Address: v.program.address, Transport: v.program.transport, Cut: v.open,
		Prepare: ingress.ToProgram, WillChange: v.endsSoon,
		Refused: func(response *http.Response) bool {
			response.Header.Del(ingress.HeaderRefused)
			return false
		},
	}.Pass(w, r)
}

func (v *visit) endsSoon() bool {
	select {
	case <-v.program.run.Exited():
	case <-v.open.Done():
	case <-time.After(exitPatience):
		return false
	}
	return true
}

// IdleActors implements ingress.Ingress.
func (a *Agent) IdleActors(context.Context) (*v1.IdleActors, error) {
	var entries []*v1.IdleActors_Entry
	a.mu.RLock()
	now := time.Now() // one for all, or a delay between two would change their order
	for uid, t := range a.tenders {
		if t.visit == nil || a.lapsed || t.visit.actor.GetStatus().GetGolden() {
			continue
		}
		if since, enough := t.visit.gate.idleSince(a.config.EvictAfter); enough {
			attempt := &v1.IngressCall_Attempt{Uid: uid, Attempt: t.visit.actor.GetStatus().GetAttempt()}
			entries = append(entries, &v1.IdleActors_Entry{Attempt: attempt, Idle: durationpb.New(now.Sub(since)), Reserved: t.visit.actor.GetStatus().GetReserved()})
		}
	}
	a.mu.RUnlock()
	slices.SortFunc(entries, func(x, y *v1.IdleActors_Entry) int {
		return cmp.Compare(y.GetIdle().AsDuration(), x.GetIdle().AsDuration())
	})
	return &v1.IdleActors{Entries: entries[:min(len(entries), maxIdleListed)]}, nil
}

// Evict implements ingress.Ingress. Only a program whose template asks for pauses is frozen.
func (a *Agent) Evict(_ context.Context, uid string, attempt uint64) error {
	v := a.visitOf(uid, attempt)
	if v == nil || v.gate.closeIfIdle(a.config.EvictAfter) > 0 {
		return ingress.ErrNotNow
	}
	// Whatever becomes of the caller: the gate is closed, and only the log can move the actor on.
	return a.offerSleep(a.reporting, v, v1.Sleep_EVICTED, v.program.idle.GetPauseAfter() != nil)
}

// Preempt implements ingress.Ingress.
func (a *Agent) Preempt(_ context.Context, uid string, attempt uint64) error {
	v := a.visitOf(uid, attempt)
	if v == nil {
		return ingress.ErrNotNow
	}
	pause := v.program.idle.GetPauseAfter() != nil && !v.gate.isSaving()
	if err := a.report(a.reporting, v.actor, idle(v1.Sleep_PREEMPTED, pause)); err != nil {
		return err
	}
	time.AfterFunc(preemptGrace, v.cut)
	return nil
}
