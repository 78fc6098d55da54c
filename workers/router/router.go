// Package router takes HTTP requests for actors, wakes those that sleep, and hands
// each request to the ingress of its actor's worker. It runs on a server.
package router

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/report"
)

// Settings are the router's part of the server's flags.
type Settings struct {
	// Domain ends the host names: <actor>.<tenant>.<domain>.
	Domain string
	// SlotWait is how long a wake may wait for a slot.
	SlotWait time.Duration
	// WakeTimeout is how long a request may wait for its actor, all told.
	WakeTimeout time.Duration
	// StallTimeout is how long a request's body may stall.
	StallTimeout time.Duration
	// MaxParked is how many requests may wait at once.
	MaxParked int
}

// Views is what a router needs of a *projections.Store.
type Views interface {
	Read(func(views.State)) error
	Listen(func(projections.Applied)) (stop func())
	Now() time.Time
	Shared() bool
	Current(context.Context) error
}

// Config is what a router works with.
type Config struct {
	Settings
	Store   Views
	Sender  report.Sender
	Ingress ingress.Lookup
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Router is the handler of the router's listener. A request's context has its caller, if that has shown a token.
type Router struct {
	config  Config
	parking *parking
	routes  routeCache
	metrics metrics
}

// New returns a router. It stops waking actors when ctx ends.
func New(ctx context.Context, config Config) *Router {
	rt := &Router{config: config, parking: newParking(ctx, config)}
	context.AfterFunc(ctx, config.Store.Listen(rt.routes.observe))
	rt.metrics = newMetrics(config.Metrics, rt.parking)
	return rt
}

func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req := progress{arrived: time.Now(), resume: noResume}
	w, r, done := ingress.LimitStall(w, r, rt.config.StallTimeout)
	defer done()
	var err error
	// Deferred, since a caller that hangs up in the middle of an answer ends this by a panic.
	defer func() { rt.metrics.count(req, err) }()
	err = rt.route(w, r, &req)
	if err != nil {
		req.routed = time.Now()
		rt.refuse(w, err)
	}
}

// Park holds a command or a copy that an actor cannot take in the state in which it was just read. It wakes the actor
// as a request that arrived at the given time would, and returns nil when the caller should read the actor again.
func (rt *Router) Park(ctx context.Context, actor *v1.Actor, arrived time.Time) error {
	return rt.parking.park(ctx, actor, &progress{arrived: arrived, resume: noResume})
}

// NextChange closes once an actor is no longer as it was read.
func (rt *Router) NextChange(actor *v1.Actor) <-chan struct{} {
	return rt.parking.nextChange(kinds.RefOf(actor), actor.GetMetadata())
}

// progress is one request's way through the router.
type progress struct {
	arrived, routed time.Time
	parked          bool
	resume          resumeRole
}

// route forwards the request, and parks it for as long as its actor cannot take it. It has written nothing if it returns an error.
func (rt *Router) route(w http.ResponseWriter, r *http.Request, req *progress) error {
	ref, err := rt.target(r)
	to, cached := rt.routes.lookUp(ref, access.From(r.Context()))
	// A router that is closed hears of no more events, so its cache may be stale.
	if cached && rt.parking.isOpen() && rt.forward(w, r, to, req) {
		return nil
	}
	for err == nil {
		var actor *v1.Actor
		if actor, err = rt.find(r.Context(), ref); err != nil {
			break
		}
		if actor.GetStatus().GetState() == v1.Actor_RUNNING && rt.forward(w, r, destinationOf(actor), req) {
			break
		}
		err = rt.parking.park(trace.With(r.Context(), r.Header.Get(subjects.HeaderTraceparent)), actor, req)
	}
	return err
}

// forward returns false if it has left the request untouched.
func (rt *Router) forward(w http.ResponseWriter, r *http.Request, to destination, req *progress) bool {
	in := rt.config.Ingress(to.worker)
	req.routed = time.Now()
	return in != nil && in.Forward(w, r, to.uid, to.attempt)
}

// target is the actor that the request names: by a header, or else by its host.
func (rt *Router) target(r *http.Request) (kinds.Ref, error) {
	tenant, actor, _ := strings.Cut(r.Header.Get(subjects.HeaderActor), "/")
	if tenant == "" && actor == "" {
		host := r.Host
		if bare, _, err := net.SplitHostPort(host); err == nil {
			host = bare
		}
		if rest, ok := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(host), "."), "."+rt.config.Domain); ok {
			actor, tenant, _ = strings.Cut(rest, ".")
		}
	}
	if names.Check(tenant) != nil || names.Check(actor) != nil {
		return kinds.Ref{}, apierr.New(v1.Error_NOT_FOUND,
			"name an actor with the host <actor>.<tenant>.%s or the header %s: <tenant>/<actor>", rt.config.Domain, subjects.HeaderActor)
	}
	return kinds.Actor.Ref(tenant, actor), nil
}

// find returns the actor if the caller may reach it. Before it refuses, it brings the views up to date, since the actor may just
// have been made through another server. To admit, stale views will do: the worker checks the attempt, so no writer is needed.
func (rt *Router) find(ctx context.Context, ref kinds.Ref) (*v1.Actor, error) {
	caller := access.From(ctx)
	actor, err := rt.routes.fill(ref, caller, func() (*v1.Actor, error) { return rt.admit(ref, caller) })
	if err == nil || !rt.config.Store.Shared() {
		return actor, err
	}
	if err := rt.config.Store.Current(ctx); err != nil {
		return nil, err
	}
	return rt.admit(ref, caller)
}

// admit returns the actor if the caller may reach it. It runs on every try, since
// the name may by then be another actor's.
func (rt *Router) admit(ref kinds.Ref, caller access.Caller) (*v1.Actor, error) {
	var (
		actor   *v1.Actor
		refusal error
	)
	err := rt.config.Store.Read(func(s views.State) {
		actor = s.Actor(ref.Tenant, ref.Name)
		if !caller.IsAdmin() && (actor == nil || s.TemplateOf(actor).GetSpec().GetAccess() != v1.TemplateSpec_PUBLIC) {
			refusal = caller.May(s, access.Call, ref)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case apierr.Code(refusal) == v1.Error_PERMISSION_DENIED:
		return nil, refusal
	case actor == nil || actor.GetStatus().GetState() == v1.Actor_DELETING || actor.GetStatus().GetGolden():
		return nil, ref.NotFound()
	case refusal != nil:
		return nil, apierr.New(v1.Error_UNAUTHENTICATED, "%s needs a valid token in the header %s", ref, subjects.HeaderToken)
	}
	return actor, nil
}

// refuse keeps causes from the caller, who may be anyone: they hold paths and a program's output.
func (rt *Router) refuse(w http.ResponseWriter, err error) {
	code := apierr.Code(err)
	status := apierr.HTTPStatus(code)
	switch code {
	case v1.Error_NOT_FOUND, v1.Error_UNAUTHENTICATED, v1.Error_PERMISSION_DENIED, v1.Error_DEADLINE_EXCEEDED, v1.Error_CANCELLED:
	case v1.Error_RESOURCE_EXHAUSTED, v1.Error_UNAVAILABLE:
		w.Header().Set("Retry-After", "1")
		status, err = http.StatusServiceUnavailable, apierr.New(code, "the actor cannot be woken now; try again later")
	case v1.Error_FAILED_PRECONDITION:
		reason, why := apierr.From(err).GetReason(), "the actor did not start; its status, or its tenant's, says why"
		if reason == v1.Error_WORKER_DOWN {
			why = "the actor waits for a worker that is down and has its newest work; an operator can bring that worker back, " +
				"or go on without that work by `roost actor resume --force` or `roost worker delete`"
		}
		status, err = http.StatusServiceUnavailable, apierr.Because(reason, "", apierr.New(code, "%s", why))
	default:
		rt.config.Logger.Warn("a request could not be routed", zap.Error(err))
		status, err = http.StatusInternalServerError, apierr.New(code, "the actor could not be woken; its status says why")
	}
	respond.Failure(codec.JSON, err).ToHTTPAs(w, status)
}
