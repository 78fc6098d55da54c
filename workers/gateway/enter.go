package gateway

import (
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/protocol/ingress"
)

// enter wakes an actor as a request would, and hands the call to its worker. For one that is awake it logs nothing.
func (g *Gateway) enter(w http.ResponseWriter, r *http.Request, ref kinds.Ref, call *v1.InsideCall) error {
	arrived := time.Now()
	ctx := trace.With(r.Context(), r.Header.Get(subjects.HeaderTraceparent))
	// The event log has no record of this. The query is left out, since a command may hold secrets.
	g.config.Logger.Info("a caller looks inside an actor",
		zap.String("principal", access.From(ctx).Principal()), zap.Stringer("actor", ref), zap.String("route", r.Pattern))
	for {
		actor, err := g.admit(access.From(ctx), ref, call)
		if err != nil {
			return err
		}
		if in := g.config.Ingress(actor.GetStatus().GetWorker()); in != nil && actor.GetStatus().GetState() == v1.Actor_RUNNING {
			if err := in.ServeInside(w, r, call); !errors.Is(err, ingress.ErrNotNow) {
				return err
			}
		}
		if err := g.config.Router.Park(ctx, actor, arrived); err != nil {
			return err
		}
	}
}

// admit checks the caller's right, and aims the call at the actor's current attempt.
// It runs on every try, since the name may by then be another actor's.
func (g *Gateway) admit(caller access.Caller, ref kinds.Ref, call *v1.InsideCall) (actor *v1.Actor, refusal error) {
	err := g.config.Store.Read(func(state views.State) {
		actor, refusal = state.Actor(ref.Tenant, ref.Name), caller.May(state, access.Enter, ref)
		switch status := actor.GetStatus(); {
		case refusal != nil:
		case actor == nil || status.GetState() == v1.Actor_DELETING || status.GetGolden():
			refusal = ref.NotFound()
		default:
			call.Uid, call.Attempt = actor.GetMetadata().GetUid(), status.GetAttempt()
			// This caller's right depends on the template, so the worker must check that the actor really runs that one.
			if caller.Distrusted(state) {
				call.TemplateUid = state.TemplateOf(actor).GetMetadata().GetUid()
			}
		}
	})
	return actor, errors.Join(err, refusal)
}
