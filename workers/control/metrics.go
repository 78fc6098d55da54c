package control

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/series"
)

// maxNamedTemplates bounds the templates that get a label of their own. It is low, since each has some hundred series.
const maxNamedTemplates = 32

// lifecycle turns actors' events into metrics, by the log's own times.
type lifecycle struct {
	store                        *projections.Store
	operations, waits, eligibles *prometheus.HistogramVec
	crashes, sleeps              *prometheus.CounterVec
	templates                    *series.Limit
	// open has only the actors that have an operation under way.
	open map[kinds.Ref]operation
}

type operation struct {
	name  string
	began time.Time
	// placed is set once a resume has its worker.
	placed bool
}

// operationsByEvent has the events that begin an operation.
var operationsByEvent = map[kinds.EventType]string{
	"ActorResumeRequested": "resume", "ActorPauseRequested": "pause", "ActorSuspendRequested": "suspend",
	"ActorRevertStarted": "revert", "ActorDeleteRequested": "delete",
}

// LifecycleMetrics starts to queue actors' events, and returns a function that turns them into metrics until
// ctx ends. It runs on every server. If it falls behind by more than its queue holds, it misses events.
func (e Env) LifecycleMetrics(ctx context.Context, registry prometheus.Registerer) func() error {
	with, seconds := promauto.With(registry), prometheus.ExponentialBuckets(0.001, 3, 12)
	l := &lifecycle{
		store: e.Store, open: map[kinds.Ref]operation{}, templates: series.NewLimit(maxNamedTemplates),
		operations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "roost_actor_operation_duration_seconds",
			Help:    "Time from the request of a resume, pause, suspend, revert or delete to its end.",
			Buckets: seconds,
		}, []string{"operation", "template", "code", "source"}),
		waits: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "roost_scheduler_assignment_duration_seconds",
			Help:    "Time from a resume's request to its placement, or to the end of its wait.",
			Buckets: seconds,
		}, []string{"outcome"}),
		eligibles: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "roost_scheduler_eligible_workers",
			Help:    "Workers that would do for a resume, with or without room.",
			Buckets: []float64{0, 1, 2, 4, 8, 16, 32},
		}, []string{"constraint"}),
		crashes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "roost_actor_crashes_total", Help: "Entries into CRASHED.",
		}, []string{"template", "cause"}),
		sleeps: with.NewCounterVec(prometheus.CounterOpts{
			Name: "roost_actor_sleeps_total", Help: "Pauses and suspends that no caller asked for.",
		}, []string{"cause"}),
	}
	events := make(chan projections.Applied, 8192)
	unlisten := e.Store.Listen(func(event projections.Applied) {
		if event.Ref.Kind == kinds.Actor && event.Type != "ActorCreated" {
			select {
			case events <- event:
			default:
			}
		}
	})
	return func() error {
		defer unlisten()
		for {
			select {
			case <-ctx.Done():
				return nil
			case event := <-events:
				actor, _ := event.Object.(*v1.Actor)
				l.count(event, actor)
			}
		}
	}
}

func (l *lifecycle) count(event projections.Applied, actor *v1.Actor) {
	now, current := actor.GetMetadata().GetUpdateTime().AsTime(), l.open[event.Ref]
	owner, name := actor.GetSpec().TemplateIn(event.Ref.Tenant)
	template := series.Other
	if l.templates.Admits(owner, name) {
		template = owner + "/" + name
	}
	// end closes the open operation, if that is the named one or none is named.
	end := func(operation, code, source string) {
		if current.name != "" && (operation == "" || operation == current.name) {
			l.operations.WithLabelValues(current.name, template, code, source).Observe(now.Sub(current.began).Seconds())
			delete(l.open, event.Ref)
		}
	}
	if next := operationsByEvent[event.Type]; next != "" && next != current.name {
		end("", v1.Error_ABORTED.String(), "")
		l.begin(event, actor, operation{name: next, began: now})
	}
	switch e := event.Event.(type) {
	case *v1.ActorPlaced:
		if current.name != "" {
			l.waits.WithLabelValues("assigned").Observe(now.Sub(current.began).Seconds())
			current.placed = true
			l.open[event.Ref] = current
		}
	case *v1.ActorResumeAbandoned:
		if current.name != "" && !current.placed {
			l.waits.WithLabelValues("no_free_worker").Observe(now.Sub(current.began).Seconds())
		}
		end("", v1.Error_RESOURCE_EXHAUSTED.String(), "")
	case *v1.ActorStarted:
		end("resume", "OK", strings.ToLower(e.GetSource().String()))
	case *v1.ActorCrashed:
		l.crashes.WithLabelValues(template, strings.ToLower(e.GetCause().String())).Inc()
		end("", e.GetCode().String(), "")
	case *v1.ActorPaused:
		end("pause", "OK", "")
	case *v1.ActorSuspended:
		end("suspend", "OK", "")
	case *v1.ActorReverted:
		end("revert", "OK", "")
	case *v1.ActorDeleted:
		end("delete", "OK", "")
	}
}

func (l *lifecycle) begin(event projections.Applied, actor *v1.Actor, next operation) {
	status := actor.GetStatus()
	// A pause or a suspend may only call off a wait, and then nothing follows.
	calledOff := next.name == "pause" && status.GetState() == v1.Actor_PAUSED || next.name == "suspend" && status.Host() == ""
	if !calledOff {
		l.open[event.Ref] = next
	}
	if e, ok := event.Event.(interface{ GetCause() v1.Sleep_Cause }); ok && e.GetCause() != v1.Sleep_CAUSE_UNSPECIFIED {
		l.sleeps.WithLabelValues(strings.ToLower(e.GetCause().String())).Inc()
	}
	if next.name != "resume" {
		return
	}
	_ = l.store.Read(func(s views.State) { // after a failure only this sample is missing
		constraint := "none"
		if status.Host() != "" || status.GetVolumeWorker() != "" {
			constraint = "required_worker"
		} else if actor.GetSpec().GetWorkerSelector() != nil || s.TemplateOf(actor).GetSpec().GetWorkerSelector() != nil {
			constraint = "selector"
		}
		l.eligibles.WithLabelValues(constraint).Observe(float64(placement.Find(s, actor, status.GetForced()).Eligible))
	})
}
