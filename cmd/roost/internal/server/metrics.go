package server

import (
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roost/roost/commands/shard/cluster"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/relay"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func newMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile("^/gc/heap/live:bytes$")})
	registry.MustRegister(collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// registerState adds the metrics that are read at each scrape, and returns the
// gauge that says whether the log is damaged.
func registerState(registry *prometheus.Registry, store *projections.Store, changes *relay.Relay) prometheus.Gauge {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_log_position", Help: "Position of the last event."},
		func() float64 { return float64(store.Head().Position) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_change_stream_position", Help: "Position of the last change in ROOST_CHANGES. Its distance from roost_log_position is the stream's lag."},
		func() float64 { return float64(changes.Position()) })
	registry.MustRegister(objectCollector{store})
	return with.NewGauge(prometheus.GaugeOpts{Name: "roost_log_damaged", Help: "1 if the check of the log at start found damage."})
}

// registerMember adds the metrics of a server in a cluster.
func registerMember(registry *prometheus.Registry, member *cluster.Member, log *events.Log) {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "roost_cluster_writer_silence_seconds",
		Help: "Time since this server last heard a writer, itself included.",
	},
		func() float64 { return member.LeaderSilence().Seconds() })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "roost_cluster_replica_lag_commits",
		Help: "Commits that this server has seen and its copy of the log lacks.",
	},
		func() float64 { return float64(log.ReplicaLag()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "roost_cluster_servers_unreachable",
		Help: "Servers that this one does not hear.",
	}, func() (count float64) {
		for _, server := range member.Status().GetServers() {
			if server.GetRole() == v1.ServerStatus_UNREACHABLE {
				count++
			}
		}
		return count
	})
}

// scopedMetrics remembers what is registered through it, so that a leader term can leave the names free for the next.
type scopedMetrics struct {
	prometheus.Registerer
	registered []prometheus.Collector
}

func (m *scopedMetrics) MustRegister(collectors ...prometheus.Collector) {
	m.Registerer.MustRegister(collectors...)
	m.registered = append(m.registered, collectors...)
}

func (m *scopedMetrics) unregisterAll() {
	for _, collector := range m.registered {
		m.Unregister(collector)
	}
}
