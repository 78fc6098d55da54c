package commands

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
)

type metrics struct {
	commands        *prometheus.CounterVec
	commandDuration *prometheus.HistogramVec
	commitDuration  prometheus.Histogram
	commitEvents    prometheus.Histogram
	logBytes        prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, q *queue) *metrics {
	with := promauto.With(registerer)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_command_queue_length", Help: "Commands that wait for the writer."},
		func() float64 { return float64(len(q.commands)) })
	seconds := prometheus.ExponentialBuckets(0.00025, 3, 12)
	return &metrics{
		commands: with.NewCounterVec(prometheus.CounterOpts{
			Name: "roost_commands_total", Help: "Commands answered, by kind, verb and code.",
		}, []string{"kind", "verb", "code"}),
		commandDuration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "roost_command_duration_seconds", Buckets: seconds,
			Help: "Time from a valid command's arrival to its answer, any wait included.",
		}, []string{"kind", "verb"}),
		commitDuration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "roost_commit_duration_seconds", Help: "Time to make one commit durable.", Buckets: seconds,
		}),
		commitEvents: with.NewHistogram(prometheus.HistogramOpts{
			Name: "roost_commit_events", Help: "Events in one commit.", Buckets: prometheus.ExponentialBuckets(1, 4, 6),
		}),
		logBytes: with.NewCounter(prometheus.CounterOpts{Name: "roost_log_written_bytes_total", Help: "Bytes appended to the log."}),
	}
}

func (m *metrics) answered(e envelope, err error, arrived time.Time) {
	m.count(e, err)
	m.commandDuration.WithLabelValues(string(e.kind), string(e.verb)).Observe(time.Since(arrived).Seconds())
}

// count needs an envelope whose kind and verb are known or empty, or callers could make up any number of labels.
func (m *metrics) count(e envelope, err error) {
	code := "OK"
	if err != nil {
		code = apierr.Code(err).String()
	}
	m.commands.WithLabelValues(string(e.kind), string(e.verb), code).Inc()
}

func (m *metrics) committed(commit events.Sealed, took time.Duration) {
	m.commitDuration.Observe(took.Seconds())
	m.commitEvents.Observe(float64(len(commit.GetEvents())))
	m.logBytes.Add(float64(commit.Size()))
}
