package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/series"
)

// objectCollector reports the views' counters, whatever the number of objects.
type objectCollector struct {
	store *projections.Store
}

var (
	objectsMetric = prometheus.NewDesc("roost_objects", "Objects by kind and state.", []string{"kind", "state"}, nil)
	slotsMetric   = prometheus.NewDesc("roost_worker_slots", "Slots that a worker offers.", []string{"worker"}, nil)
	waitingMetric = prometheus.NewDesc("roost_scheduler_waiting_actors", "Actors that wait for a slot.", nil, nil)
	usedMetric    = prometheus.NewDesc("roost_worker_slots_used", "Slots that actors hold.", []string{"worker"}, nil)
	memoryMetric  = prometheus.NewDesc("roost_views_memory_bytes", "Size of the views' cache and memtables, which fill to about 128 MiB.", nil, nil)
	historyMetric = prometheus.NewDesc("roost_views_history_bytes", "Disk that the views' index of history takes.", nil, nil)
)

func (c objectCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- memoryMetric
	descriptions <- historyMetric
	descriptions <- objectsMetric
	descriptions <- slotsMetric
	descriptions <- usedMetric
	descriptions <- waitingMetric
}

func (c objectCollector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	if footprint, err := c.store.Footprint(); err == nil { // the read below reports an error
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

const maxNamedPools = 100

// poolCollector reports the items and the warning of each pool, at each scrape.
type poolCollector struct {
	store *projections.Store
}

var (
	poolItemsMetric = prometheus.NewDesc("roost_pool_items",
		"A pool's items that are free, dirty, leased, in a chore, or failing their chores.", []string{"tenant", "pool", "group"}, nil)
	poolWarningMetric = prometheus.NewDesc("roost_pool_warning", "1 while a pool's status has a warning.", []string{"tenant", "pool"}, nil)
	reportedGroups    = map[string]views.ItemGroup{
		"free": views.Idle(v1.PhaseFree), "dirty": views.Idle(v1.PhaseDirty),
		"leased": views.LeasedItems, "chore": views.ChoreItems, "failing": views.FailingItems,
	}
)

func (c poolCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- poolItemsMetric
	descriptions <- poolWarningMetric
}

// Collect adds up the pools beyond maxNamedPools as one.
func (c poolCollector) Collect(metrics chan<- prometheus.Metric) {
	type totals struct {
		items    map[string]int
		warnings int
	}
	named, pools := series.NewLimit(maxNamedPools), map[kinds.Ref]*totals{}
	err := c.store.Read(func(s views.State) {
		for _, ref := range s.Indexed(kinds.Pool, views.InState(v1.Pool_ACTIVE.String())) {
			as := ref
			if !named.Admits(ref.Tenant, ref.Name) {
				as = kinds.Pool.Ref(series.Other, series.Other)
			}
			if pools[as] == nil {
				pools[as] = &totals{items: map[string]int{}}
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
