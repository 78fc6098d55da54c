package actor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	restores, saves, sizes prometheus.Histogram
	fromCache, fromServer  prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, prestarts func() int) metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "roost_prestarts", Help: "Programs that were started ahead, and wait for a new actor."},
		func() float64 { return float64(prestarts()) })
	histogram := func(name, help string, first, factor float64) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(first, factor, 12)})
	}
	sources := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "roost_snapshot_restores_total", Help: "Snapshots restored, by where their bytes came from: cache or server.",
	}, []string{"from"})
	return metrics{
		fromCache:  sources.WithLabelValues("cache"),
		fromServer: sources.WithLabelValues("server"),
		restores:   histogram("roost_snapshot_restore_duration_seconds", "Time to fill a data directory from a snapshot.", 0.001, 3),
		saves:      histogram("roost_snapshot_save_duration_seconds", "Time to make a snapshot of a data directory durable.", 0.001, 3),
		sizes:      histogram("roost_snapshot_size_bytes", "Compressed size of the snapshots that this worker has saved.", 1024, 4),
	}
}
