package views

import (
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// LimitsInUse adds up the limits of a tenant's sandboxes: those of actors that hold a slot, and of runs that have a worker and have not ended.
func (s State) LimitsInUse(tenant string) v1.Amounts {
	return s.amounts(kinds.Actor, inTenant(tenant)).Plus(s.amounts(kinds.Executable, inTenant(tenant)))
}

// Reserved adds up what the actors that hold its slots, and its sandboxed runs, take of a worker's capacity.
func (s State) Reserved(worker string) *v1.Resources {
	return s.amounts(kinds.Actor, onWorker(worker)).Plus(s.amounts(kinds.Executable, onWorker(worker))).Resources()
}

// LogBytes adds up the logs of a tenant's ended runs.
func (s State) LogBytes(tenant string) int { return s.Count(kinds.Executable, logsOf(tenant)) }

func logsOf(tenant string) Mark { return Mark("logs/" + tenant) }

func (s State) amounts(kind kinds.Kind, of Mark) v1.Amounts {
	return v1.Amounts{MilliCPU: int64(s.Count(kind, "cpu/"+of)), MemoryBytes: int64(s.Count(kind, "memory/"+of)), DiskBytes: int64(s.Count(kind, "disk/"+of))}
}

func addLimitMarks(marks *Marks, of Mark, limits *v1.Limits) {
	if limits != nil {
		amounts := quantity.OfLimits(limits)
		marks.Summed = append(marks.Summed, Sum{"cpu/" + of, int(amounts.MilliCPU)}, Sum{"memory/" + of, int(amounts.MemoryBytes)}, Sum{"disk/" + of, int(amounts.DiskBytes)})
	}
}
