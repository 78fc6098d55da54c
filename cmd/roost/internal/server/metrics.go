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
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/series"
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
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_change_stream_position", Help: "Position of the last change in ROOST_CHANGES."},
		func() float64 { return float64(changes.Position()) })
	registry.MustRegister(census{store})
	return with.NewGauge(prometheus.GaugeOpts{Name: "roost_log_damaged", Help: "1 if the check of the log at start found damage."})
}

// registerMember adds those of a server in a cluster.
func registerMember(registry *prometheus.Registry, member *cluster.Member, log *events.Log) {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_cluster_writer_silence_seconds", Help: "Time since this server last heard a writer, itself included."},
		func() float64 { return member.LeaderSilence().Seconds() })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_cluster_replica_lag_commits", Help: "Commits that this server has seen and its copy of the log lacks."},
		func() float64 { return float64(log.ReplicaLag()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_cluster_servers_unreachable", Help: "Servers that this one does not hear."}, func() (count float64) {
		for _, server := range member.Status().GetServers() {
			if server.GetRole() == v1.ServerStatus_UNREACHABLE {
				count++
			}
		}
		return count
	})
}

// census reports the views' counters, whatever the number of objects.
type census struct {
	store *projections.Store
}

var (
	objectsMetric = prometheus.NewDesc("roost_objects", "Objects by kind and state.", []string{"kind", "state"}, nil)
	slotsMetric   = prometheus.NewDesc("roost_worker_slots", "Slots that a worker offers.", []string{"worker"}, nil)
	waitingMetric = prometheus.NewDesc("roost_scheduler_waiting_actors", "Actors that wait for a slot.", nil, nil)
	usedMetric    = prometheus.NewDesc("roost_worker_slots_used", "Slots that actors hold.", []string{"worker"}, nil)
	memoryMetric  = prometheus.NewDesc("roost_views_memory_bytes", "Size of the views' cache and memtables.", nil, nil)
	historyMetric = prometheus.NewDesc("roost_views_history_bytes", "Disk that the views' index of history takes.", nil, nil)
)

func (c census) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- memoryMetric
	descriptions <- historyMetric
	descriptions <- objectsMetric
	descriptions <- slotsMetric
	descriptions <- usedMetric
	descriptions <- waitingMetric
}

func (c census) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	if footprint, err := c.store.Footprint(); err == nil { // the read below tells of a fault
		gauge(memoryMetric, int(footprint.Memory))
		gauge(historyMetric, int(footprint.History))
	}
	err := c.store.Read(func(s views.State) {
		for _, kind := range kinds.All() {
			states := kind.States()
			if states == nil {
				states = []string{""}
			}
			for _, state := range states {
				gauge(objectsMetric, s.Count(kind, views.InState(state)), string(kind), state)
			}
		}
		gauge(waitingMetric, s.QueueLength())
		for _, worker := range s.Workers() {
			name := worker.GetMetadata().GetName()
			if !worker.GetStatus().GetState().Up() {
				continue
			}
			gauge(slotsMetric, int(worker.GetSpec().GetSlots()), name)
			gauge(usedMetric, s.UsedSlots(name), name)
		}
	})
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(objectsMetric, err)
	}
}

// scopedMetrics remembers what is registered through it, so that a leader term can leave the names free for the next.
type scopedMetrics struct {
	prometheus.Registerer
	registered []prometheus.Collector
}

func (p *scopedMetrics) MustRegister(collectors ...prometheus.Collector) {
	p.Registerer.MustRegister(collectors...)
	p.registered = append(p.registered, collectors...)
}

func (p *scopedMetrics) unregisterAll() {
	for _, collector := range p.registered {
		p.Unregister(collector)
	}
}

const maxNamedPools = 100

// poolCensus reports how each pool stands, at each scrape.
type poolCensus struct {
	store *projections.Store
}

var (
	poolItemsMetric   = prometheus.NewDesc("roost_pool_items", "A pool's items that are free, dirty, leased, in a chore, or failing their chores.", []string{"tenant", "pool", "group"}, nil)
	poolWarningMetric = prometheus.NewDesc("roost_pool_warning", "1 while a pool's status has a warning.", []string{"tenant", "pool"}, nil)
	reportedGroups    = map[string]views.ItemGroup{
		"free": views.Idle(v1.PhaseFree), "dirty": views.Idle(v1.PhaseDirty), "leased": views.LeasedItems, "chore": views.ChoreItems, "failing": views.FailingItems,
	}
)

func (c poolCensus) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- poolItemsMetric
	descriptions <- poolWarningMetric
}

// Collect adds up the pools beyond maxNamedPools as one.
func (c poolCensus) Collect(metrics chan<- prometheus.Metric) {
	type standing struct {
		items    map[string]int
		warnings int
	}
	named, pools := series.NewLimit(maxNamedPools), map[kinds.Ref]*standing{}
	err := c.store.Read(func(s views.State) {
		for _, ref := range s.Listed(kinds.Pool, views.InState(v1.Pool_ACTIVE.String())) {
			as := ref
			if !named.Admits(ref.Tenant, ref.Name) {
				as = kinds.Pool.Ref(series.Other, series.Other)
			}
			if pools[as] == nil {
				pools[as] = &standing{items: map[string]int{}}
			}
			for label, group := range reportedGroups {
				pools[as].items[label] += s.CountItems(ref, group)
			}
			if s.Pool(ref.Tenant, ref.Name).GetStatus().GetWarning() != "" {
				pools[as].warnings = 1
			}
		}
	})
	for ref, pool := range pools {
		for label, count := range pool.items {
			metrics <- prometheus.MustNewConstMetric(poolItemsMetric, prometheus.GaugeValue, float64(count), ref.Tenant, ref.Name, label)
		}
		metrics <- prometheus.MustNewConstMetric(poolWarningMetric, prometheus.GaugeValue, float64(pool.warnings), ref.Tenant, ref.Name)
	}
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(poolItemsMetric, err)
	}
}
