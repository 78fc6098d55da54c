package router

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roost/roost/proto/apierr"
)

// resumeRole is a request's part in its actor's wake.
type resumeRole string

const (
	noResume  resumeRole = "none"
	triggered resumeRole = "triggered"
	joined    resumeRole = "joined"
)

type metrics struct {
	routes, waits *prometheus.HistogramVec
	rejected      prometheus.Counter
	// straight is that of routes which nearly every request takes.
	straight prometheus.Observer
}

func newMetrics(registry prometheus.Registerer, l *lot) metrics {
	with, seconds := promauto.With(registry), prometheus.ExponentialBuckets(0.00025, 3, 12)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_router_parked_requests", Help: "Requests that wait for their actor."},
		func() float64 { return float64(l.places.Used()) })
	m := metrics{
		routes: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "roost_router_route_duration_seconds", Help: "Time from a request's arrival to its forwarding or refusal.", Buckets: seconds,
		}, []string{"code", "resume"}),
		waits: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "roost_router_parking_wait_duration_seconds", Help: "The same, for the requests that had to wait.", Buckets: seconds,
		}, []string{"code"}),
		rejected: with.NewCounter(prometheus.CounterOpts{Name: "roost_router_parking_rejected_total", Help: "Requests refused since too many were waiting."}),
	}
	m.straight = m.routes.WithLabelValues("OK", string(noResume))
	return m
}

func (m metrics) count(trip trip, err error) {
	code, seconds := "OK", trip.routed.Sub(trip.arrived).Seconds()
	if err == nil && !trip.parked {
		m.straight.Observe(seconds)
		return
	}
	if err != nil {
		code = apierr.Code(err).String()
	}
	m.routes.WithLabelValues(code, string(trip.resume)).Observe(seconds)
	if trip.parked {
		m.waits.WithLabelValues(code).Observe(seconds)
	}
	if errors.Is(err, errFull) {
		m.rejected.Inc()
	}
}
