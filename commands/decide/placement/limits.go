package placement

import (
	"cmp"
	"strings"

	"github.com/roost/roost/commands/decision/rules"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// LimitsReads is the state that NewLimits needs.
type LimitsReads interface {
	Tenant(name string) *v1.Tenant
	ActiveWorkers() []*v1.Worker
}

// NewLimits returns the limits of a tenant's sandbox that starts afresh.
func NewLimits(state LimitsReads, tenant string, asked *v1.Limits) *v1.Limits {
	return rules.LimitsFor(state.Tenant(tenant), asked, largestCapacity(state.ActiveWorkers()))
}

// limitsOf returns the limits with which an actor's sandbox would wake, and nil for a template without one.
func limitsOf(state Reads, template *v1.Template, actor *v1.Actor) *v1.Limits {
	tenant, status, asked := actor.GetMetadata().GetTenant(), actor.GetStatus(), template.GetSpec().GetResources().GetLimits()
	after := func(earlier *v1.Limits) *v1.Limits {
		return rules.LimitsAfter(state.Tenant(tenant), asked, earlier, largestCapacity(state.ActiveWorkers()))
	}
	switch {
	case !template.GetSpec().GetExecutable().MaySandbox():
		return nil
	case status.GetState() == v1.Actor_PAUSED:
		return cmp.Or(status.GetLimits(), asked) // its sandbox is only thawed
	case status.GetUnsavedOn() != "":
		return after(status.GetLimits())
	case status.GetLatestSnapshot() != "" && !status.BootsCold():
		return after(state.Snapshot(tenant, status.GetLatestSnapshot()).GetSpec().GetLimits())
	}
	return NewLimits(state, tenant, asked)
}

// largestCapacity returns the most CPU and the most memory that any worker with sandboxes has. An amount is 0 if some worker
// has no bound on it.
func largestCapacity(workers []*v1.Worker) v1.Amounts {
	largest := func(amount func(*v1.Resources) int64) (most int64) {
		for _, worker := range workers {
			switch own := amount(worker.GetSpec().GetCapacity()); {
			case worker.GetSpec().GetSandbox() == nil:
			case own == 0:
				return 0
			default:
				most = max(most, own)
			}
		}
		return most
	}
	return v1.Amounts{MilliCPU: largest((*v1.Resources).GetMilliCpu), MemoryBytes: largest((*v1.Resources).GetMemoryBytes)}
}

// Shortfall returns how much a worker lacks to take what is needed beside what is reserved, or nil if it fits.
func Shortfall(needed, capacity, reserved *v1.Resources) *v1.Resources {
	lack := func(amount func(*v1.Resources) int64) int64 {
		if amount(needed) == 0 || amount(capacity) == 0 {
			return 0
		}
		return max(0, amount(reserved)+amount(needed)-amount(capacity))
	}
	if cpu, memory := lack((*v1.Resources).GetMilliCpu), lack((*v1.Resources).GetMemoryBytes); cpu > 0 || memory > 0 {
		return &v1.Resources{MilliCpu: cpu, MemoryBytes: memory}
	}
	return nil
}

// Describe says what is needed of a worker's capacity, for a refusal.
func Describe(needed *v1.Resources) string {
	var parts []string
	if cpu := needed.GetMilliCpu(); cpu > 0 {
		parts = append(parts, "cpu "+quantity.FormatMilliCPU(cpu))
	}
	if memory := needed.GetMemoryBytes(); memory > 0 {
		parts = append(parts, "memory "+quantity.FormatBytes(memory))
	}
	return strings.Join(parts, ", ")
}
