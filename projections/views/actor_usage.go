package views

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func (c actorChange) onUsageCounted(e *v1.ActorUsageCounted) {
	if !c.isMetered() {
		return
	}
	c.Usage.NextCountTime = e.GetNextCountTime()
	if e.GetUntil() != nil {
		c.countUntil(e.GetUntil())
	}
}

func (c actorChange) onUsageInterrupted(e *v1.ActorUsageInterrupted) {
	c.countUntilHeartbeat(e.GetLastHeartbeatTime())
}

// isMetered reports whether the actor's awake time is running.
func (c actorChange) isMetered() bool { return c.GetUsage().GetAwakeSince() != nil }

// usage returns status.usage for a change, and makes it if there is none.
func (c actorChange) usage() *v1.ActorUsage {
	if c.GetUsage() == nil {
		c.Usage = &v1.ActorUsage{}
	}
	return c.GetUsage()
}

// countUntilHeartbeat leaves the time since a failed worker's last heartbeat out of the awake time. It does nothing for nil.
func (c actorChange) countUntilHeartbeat(last *timestamppb.Timestamp) {
	if last != nil && c.isMetered() {
		c.countUntil(v1.Earlier(last, c.now))
		c.Usage.AwakeSince, c.Usage.CountTime = c.now, c.now
	}
}

// countUntil adds the awake time up to end. If time after end has been counted already, such as between a worker's
// death and its loss, that is taken back.
func (c actorChange) countUntil(end *timestamppb.Timestamp) {
	usage := c.GetUsage()
	if end.AsTime().Before(usage.GetAwakeSince().AsTime()) {
		end = usage.GetAwakeSince()
	}
	total := usage.GetAwakeTime().AsDuration() + end.AsTime().Sub(usage.GetCountTime().AsTime())
	usage.AwakeTime, usage.AwakeSeconds, usage.CountTime = durationpb.New(total), uint64(total/time.Second), end
}

func (c actorChange) noteSnapshotBytes(name string, bytes uint64) {
	if bytes == 0 {
		return
	}
	usage := c.usage()
	if usage.GetSnapshotBytes() == nil {
		usage.SnapshotBytes = map[string]uint64{}
	}
	usage.SnapshotBytes[name] = bytes
}

// normalizeUsage runs the awake time for as long as the actor holds a slot, and adds up the snapshots that it keeps.
func (c actorChange) normalizeUsage() {
	if c.GetUsage() == nil && !c.GetHoldsSlot() && len(c.GetSnapshots()) == 0 {
		return
	}
	usage := c.usage()
	switch {
	case c.GetHoldsSlot() && !c.isMetered():
		usage.AwakeSince, usage.CountTime = c.now, c.now
	case !c.GetHoldsSlot() && c.isMetered():
		c.countUntil(c.now)
		usage.AwakeSince, usage.CountTime, usage.NextCountTime = nil, nil, nil
	}
	maps.DeleteFunc(usage.GetSnapshotBytes(), func(name string, _ uint64) bool { return !slices.Contains(c.GetSnapshots(), name) })
	usage.StoredBytes = 0
	for _, size := range usage.GetSnapshotBytes() {
		usage.StoredBytes += size
	}
}
