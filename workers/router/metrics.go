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
	// direct is the series of routes for a request that is forwarded at once. Nearly all are, so it is looked up only once.
	direct prometheus.Observer
}

func newMetrics(registry prometheus.Registerer, p *parking) metrics {
	with, seconds := promauto.With(registry), prometheus.ExponentialBuckets(0.00025, 3, 12)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_router_parked_requests", Help: "Requests that wait for their actor."},
		func() float64 { return float64(p.capacity.Used()) })
	m := metrics{
		routes: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "roost_router_route_duration_seconds", Help: "Time from a request's arrival to its forwarding or refusal.",
			Buckets: seconds,
		}, []string{"code", "resume"}),
		waits: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "roost_router_parking_wait_duration_seconds", Help: "Time from a request's arrival to its forwarding or refusal, for the requests that had to wait.", Buckets: seconds,
		}, []string{"code"}),
		rejected: with.NewCounter(prometheus.CounterOpts{
			Name: "roost_router_parking_rejected_total", Help: "Requests refused since too many were waiting.",
		}),
	}
	m.direct = m.routes.WithLabelValues("OK", string(noResume))
	return m
}

func (m metrics) count(req progress, err error) {
	code, seconds := "OK", req.routed.Sub(req.arrived).Seconds()
	if err == nil && !req.parked {
		m.direct.Observe(seconds)
		return
	}
	if err != nil {
		code = apierr.Code(err).String()
	}
	m.routes.WithLabelValues(code, string(req.resume)).Observe(seconds)
	if req.parked {
		m.waits.WithLabelValues(code).Observe(seconds)
	}
	if errors.Is(err, errFull) {
		m.rejected.Inc()
	}
}
