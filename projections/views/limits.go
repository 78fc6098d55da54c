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

// RunLoad is what some sandboxed runs take of a worker.
type RunLoad struct {
	Runs   int64
	Limits v1.Amounts
}

// Plus returns the sum.
func (l RunLoad) Plus(other RunLoad) RunLoad {
	return RunLoad{l.Runs + other.Runs, l.Limits.Plus(other.Limits)}
}

// RunLoadOn adds up a tenant's runs on a worker that have limits and have not ended.
func (s State) RunLoadOn(worker, tenant string) RunLoad {
	key := shareOf(worker, tenant)
	runs := s.Count(kinds.Executable, key)
	if runs == 0 {
		return RunLoad{}
	}
	return RunLoad{int64(runs), s.amounts(kinds.Executable, key)}
}

func shareOf(worker, tenant string) Mark { return Mark("share/" + worker + "/" + tenant) }

func addShareMarks(marks *Marks, tenant string, status *v1.ExecutableStatus) {
	if status.GetLimits() != nil {
		key := shareOf(status.GetWorker(), tenant)
		marks.Counted = append(marks.Counted, key)
		addLimitMarks(marks, key, status.GetLimits())
	}
}
