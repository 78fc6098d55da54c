package views

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// TenantUsage is what a tenant uses now, and has used.
func (s State) TenantUsage(name string) *v1.TenantUsage {
	limits := s.LimitsInUse(name)
	return &v1.TenantUsage{
		MilliCpu: uint64(limits.MilliCPU), MemoryBytes: uint64(limits.MemoryBytes), DiskBytes: uint64(limits.DiskBytes), LogBytes: uint64(s.LogBytes(name)),
		Actors: uint64(s.OwnActors(name)), AwakeActors: uint64(s.AwakeActors(name)), Executables: uint64(s.OpenExecutables(name)),
		SnapshotBytes: uint64(s.SnapshotBytes(name)), Guests: uint64(s.Guests(name)), GuestSnapshotBytes: uint64(s.GuestSnapshotBytes(name)),
		Items:        uint64(s.Held(name, kinds.Item)),
		AwakeSeconds: uint64(time.Duration(s.Count(kinds.Actor, awakeMillisIn(name))) / (time.Second / time.Millisecond)),
	}
}

func awakeMillisIn(tenant string) Mark { return Mark("awake-ms/" + tenant) }

// awakeMillisBequest keeps a deleted actor's awake time in its tenant's sum, and ends the sum with the tenant.
func awakeMillisBequest(s State, object kinds.Object) (kinds.Kind, Sum) {
	metadata := object.GetMetadata()
	if actor, ok := object.(*v1.Actor); ok {
		return kinds.Actor, Sum{awakeMillisIn(metadata.GetTenant()), int(actor.GetStatus().GetUsage().GetAwakeTime().AsDuration().Milliseconds())}
	}
	mark := awakeMillisIn(metadata.GetName())
	return kinds.Actor, Sum{mark, -s.Count(kinds.Actor, mark)}
}

// meter comes after an event has done all else.
func meter(s *v1.ActorStatus, event proto.Message, now *timestamppb.Timestamp) {
	if s.GetUsage() == nil && (s.GetHoldsSlot() || len(s.GetSnapshots()) > 0) {
		s.Usage = &v1.ActorUsage{}
	}
	if usage := s.GetUsage(); usage != nil {
		meterTime(usage, event, s.GetHoldsSlot(), now)
		meterBytes(usage, event, s.GetSnapshots())
	}
}

func meterTime(u *v1.ActorUsage, event proto.Message, awake bool, now *timestamppb.Timestamp) {
	if u.GetAwakeSince() == nil {
		if awake {
			u.AwakeSince, u.CountTime = now, now
		}
		return
	}
	switch e := event.(type) {
	case *v1.ActorStarted:
		u.NextCountTime = e.GetNextCountTime()
	case *v1.ActorUsageCounted:
		if u.NextCountTime = e.GetNextCountTime(); e.GetUntil() != nil {
			countUntil(u, e.GetUntil())
		}
	case interface{ GetLastHeartbeatTime() *timestamppb.Timestamp }:
		if last := e.GetLastHeartbeatTime(); last != nil {
			countUntil(u, v1.Earlier(last, now))
			u.AwakeSince, u.CountTime = now, now
		}
	}
	if !awake {
		countUntil(u, now)
		u.AwakeSince, u.CountTime, u.NextCountTime = nil, nil, nil
	}
}

// countUntil takes back what was counted after the end, such as between a worker's death and its loss.
func countUntil(u *v1.ActorUsage, end *timestamppb.Timestamp) {
	if end.AsTime().Before(u.GetAwakeSince().AsTime()) {
		end = u.GetAwakeSince()
	}
	total := u.GetAwakeTime().AsDuration() + end.AsTime().Sub(u.GetCountTime().AsTime())
	u.AwakeTime, u.AwakeSeconds, u.CountTime = durationpb.New(total), uint64(total/time.Second), end
}

func meterBytes(u *v1.ActorUsage, event proto.Message, kept []string) {
	added, ok := event.(interface {
		GetSnapshot() string
		GetSnapshotBytes() uint64
	})
	if ok && added.GetSnapshotBytes() > 0 {
		if u.GetSnapshotBytes() == nil {
			u.SnapshotBytes = map[string]uint64{}
		}
		u.SnapshotBytes[added.GetSnapshot()] = added.GetSnapshotBytes()
	}
	maps.DeleteFunc(u.GetSnapshotBytes(), func(name string, _ uint64) bool { return !slices.Contains(kept, name) })
	u.StoredBytes = 0
	for _, size := range u.GetSnapshotBytes() {
		u.StoredBytes += size
	}
}
