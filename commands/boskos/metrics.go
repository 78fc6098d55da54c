package boskos

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Callers choose some labels' values, so beyond maxSeries of them the rest count as other.
const (
	maxSeries = 1000
	other     = "other"
)

// metrics have Boskos's names, labels and buckets, so that dashboards and alerts carry over.
type metrics struct {
	waits, durations, sizes *prometheus.HistogramVec
	agents, transitions     labelSet
}

// labelSet is the set of label values that have a series of their own.
type labelSet struct {
	mu     sync.Mutex
	values map[string]bool
}

func (s *labelSet) admits(value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.values) < maxSeries {
		s.values[value] = true
	}
	return s.values[value]
}

func newMetrics(config Config) *metrics {
	config.Metrics.MustRegister(resourceCollector{config})
	with, labels := promauto.With(config.Metrics), []string{"path", "method", "status", "user_agent"}
	return &metrics{
		agents: labelSet{values: map[string]bool{}}, transitions: labelSet{values: map[string]bool{}},
		waits: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "boskos_acquire_duration_seconds", Help: "Time from a request id's first arrival to its lease.",
			Buckets: []float64{1, 10, 100, 500, 1000, 1500, 2000},
		}, []string{"type", "state", "dest", "has_request_id"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "boskos_http_request_duration_seconds", Help: "Time to answer a request of the Boskos API.",
			Buckets: slices.Concat([]float64{0.005}, prometheus.ExponentialBuckets(1.0/128, 2, 18), []float64{1200}),
		}, labels),
		sizes: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "boskos_http_response_size_bytes", Help: "Size of a reply of the Boskos API.",
			Buckets: prometheus.ExponentialBuckets(128, 2, 10),
		}, labels),
	}
}

func (m *metrics) acquired(itemType, state, dest string, hasID bool, waited time.Duration) {
	if !m.transitions.admits(itemType + "\x00" + state + "\x00" + dest) {
		state, dest = other, other
	}
	m.waits.WithLabelValues(itemType, state, dest, strconv.FormatBool(hasID)).Observe(waited.Seconds())
}

func (m *metrics) served(r *http.Request, a answer, took time.Duration) {
	path, method, agent := r.URL.Path, apierr.Clip(r.Method), apierr.Clip(r.UserAgent())
	if _, known := routes[path]; !known && path != "/" {
		path = "unmatched"
	}
	if !m.agents.admits(method + " " + agent) {
		method, agent = other, other
	}
	labels := []string{path, method, strconv.Itoa(a.status), agent}
	m.durations.WithLabelValues(labels...).Observe(took.Seconds())
	m.sizes.WithLabelValues(labels...).Observe(float64(len(a.body)))
}

// resourceCollector reports the items by type and state. It reads the views' counters at each scrape.
type resourceCollector struct {
	config Config
}

var (
	resourcesMetric = prometheus.NewDesc("boskos_resources", "Items by type and state.", []string{"type", "state"}, nil)
	usualPhases     = []string{
		v1.PhaseBusy, v1.PhaseCleaning, v1.PhaseDirty, v1.PhaseFree, v1.PhaseLeased, v1.PhaseToBeDeleted, v1.PhaseTombstone,
	}
)

func (c resourceCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- resourcesMetric
}

func (c resourceCollector) Collect(metrics chan<- prometheus.Metric) {
	err := c.config.Store.Read(func(s views.State) {
		for _, pool := range s.PoolsOf(c.config.Tenant) {
			gauge := func(phase string, count int) {
				metrics <- prometheus.MustNewConstMetric(resourcesMetric, prometheus.GaugeValue, float64(count), pool.ItemType(), phase)
			}
			ref := kinds.RefOf(pool)
			rest := s.PoolSize(ref)
			if rest == 0 {
				continue
			}
			for _, phase := range usualPhases {
				count := s.CountItems(ref, views.InPhase(phase))
				gauge(phase, count)
				rest -= count
			}
			if rest > 0 {
				gauge(other, rest)
			}
		}
	})
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(resourcesMetric, err)
	}
}
