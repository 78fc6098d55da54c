package views

import (
	"time"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// TenantUsage is what a tenant uses now, and has used.
func (s State) TenantUsage(name string) *v1.TenantUsage {
	limits := s.LimitsInUse(name)
	return &v1.TenantUsage{
		Actors:             uint64(s.OwnActors(name)),
		AwakeActors:        uint64(s.AwakeActors(name)),
		Executables:        uint64(s.OpenExecutables(name)),
		SnapshotBytes:      uint64(s.SnapshotBytes(name)),
		Guests:             uint64(s.Guests(name)),
		GuestSnapshotBytes: uint64(s.GuestSnapshotBytes(name)),
		LogBytes:           uint64(s.LogBytes(name)),
		MilliCpu:           uint64(limits.MilliCPU),
		MemoryBytes:        uint64(limits.MemoryBytes),
		DiskBytes:          uint64(limits.DiskBytes),
		Items:              uint64(s.CountInTenant(name, kinds.Item)),
		AwakeSeconds:       uint64(time.Duration(s.Count(kinds.Actor, awakeMillisIn(name))) / (time.Second / time.Millisecond)),
	}
}

func awakeMillisIn(tenant string) Key { return Key("awake-ms/" + tenant) }

func awakeMillis(actor *v1.Actor) int {
	return int(actor.GetStatus().GetUsage().GetAwakeTime().AsDuration().Milliseconds())
}

// carryOverAwakeMillis carries a deleted actor's awake time over into its tenant's total. For a deleted tenant it
// resets that total, so that a later tenant of the same name starts at zero.
func carryOverAwakeMillis(s State, object kinds.Object) (kinds.Kind, Sum) {
	metadata := object.GetMetadata()
	if actor, ok := object.(*v1.Actor); ok {
		return kinds.Actor, Sum{awakeMillisIn(metadata.GetTenant()), awakeMillis(actor)}
	}
	key := awakeMillisIn(metadata.GetName())
	return kinds.Actor, Sum{key, -s.Count(kinds.Actor, key)}
}

// LimitsInUse adds up the limits of a tenant's sandboxes: those of actors that hold a
// slot, and of runs that have a worker and have not ended.
func (s State) LimitsInUse(tenant string) v1.Amounts {
	return s.amounts(kinds.Actor, inTenant(tenant)).Plus(s.amounts(kinds.Executable, inTenant(tenant)))
}

// Reserved adds up what the actors that hold its slots, and its sandboxed runs, take of a worker's capacity.
func (s State) Reserved(worker string) *v1.Resources {
	return s.amounts(kinds.Actor, onWorker(worker)).Plus(s.amounts(kinds.Executable, onWorker(worker))).Resources()
}

// LogBytes adds up the logs of a tenant's ended runs.
func (s State) LogBytes(tenant string) int { return s.Count(kinds.Executable, logsOf(tenant)) }

func logsOf(tenant string) Key { return Key("logs/" + tenant) }

func (s State) amounts(kind kinds.Kind, of Key) v1.Amounts {
	return v1.Amounts{
		MilliCPU:    int64(s.Count(kind, "cpu/"+of)),
		MemoryBytes: int64(s.Count(kind, "memory/"+of)),
		DiskBytes:   int64(s.Count(kind, "disk/"+of)),
	}
}

func addLimitKeys(keys *Keys, of Key, limits *v1.Limits) {
	if limits != nil {
		amounts := quantity.OfLimits(limits)
		keys.Summed = append(keys.Summed,
			Sum{"cpu/" + of, int(amounts.MilliCPU)},
			Sum{"memory/" + of, int(amounts.MemoryBytes)},
			Sum{"disk/" + of, int(amounts.DiskBytes)})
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

func shareOf(worker, tenant string) Key { return Key("share/" + worker + "/" + tenant) }

func addShareKeys(keys *Keys, tenant string, status *v1.ExecutableStatus) {
	if status.GetLimits() != nil {
		key := shareOf(status.GetWorker(), tenant)
		keys.Counted = append(keys.Counted, key)
		addLimitKeys(keys, key, status.GetLimits())
	}
}
