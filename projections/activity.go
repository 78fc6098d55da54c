package projections

import (
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Activity returns a tenant's figures or, for "", everyone's, from a span before now. The span is at most MaxActivitySpan.
func (s *Store) Activity(tenant string, now time.Time, span time.Duration) (*v1.Activity, error) {
	first := stepAt(now.Add(-span))
	timeOf := func(step int64) *timestamppb.Timestamp {
		return timestamppb.New(time.Unix(0, 0).Add(time.Duration(step) * activityStep))
	}
	activity := &v1.Activity{StartTime: timeOf(first), EndTime: timestamppb.New(now), Step: durationpb.New(activityStep)}
	all := &v1.ActivityRow{Wakes: map[uint32]uint32{}}
	var keys [][]byte
	for step := first; step <= stepAt(now); step++ {
		keys = append(keys, pulseKey{tenant, step}.key())
	}
	err := s.view(func(r *reader) error {
		for i, wire := range r.sparse(keys) {
			step := first + int64(i)
			row := r.decodePulse(wire, step)
			if row.GetCommands()+row.GetOwnCommands() == 0 && len(row.GetWakes()) == 0 {
				continue
			}
			activity.Points = append(activity.Points, &v1.Activity_Point{Time: timeOf(step), Commands: row.GetCommands(), OwnCommands: row.GetOwnCommands(), Wakes: wakesOf(row)})
			for class, count := range row.GetWakes() {
				all.Wakes[class] += count
			}
			all.SlowestWakeMicros = max(all.GetSlowestWakeMicros(), row.GetSlowestWakeMicros())
		}
		return nil
	})
	activity.Wakes = wakesOf(all)
	return activity, err
}

// A wake's class is its time in microseconds, cut to this many leading bits: 16 classes to each doubling.
const classBits = 5

func addWake(row *v1.ActivityRow, took time.Duration) {
	micros, shift := max(0, took.Microseconds()), 0
	for micros>>shift >= 1<<classBits {
		shift++
	}
	if row.Wakes == nil {
		row.Wakes = map[uint32]uint32{}
	}
	row.Wakes[uint32(shift)<<classBits|uint32(micros>>shift)]++
	row.SlowestWakeMicros = max(row.GetSlowestWakeMicros(), micros)
}

// middleOf is within about 3% of each time in the class.
func middleOf(class uint32) time.Duration {
	shift := class >> classBits
	return time.Duration(class%(1<<classBits)*2+1) << shift * time.Microsecond / 2
}

// wakesOf returns nil if there were none.
func wakesOf(row *v1.ActivityRow) *v1.Activity_Wakes {
	if len(row.GetWakes()) == 0 {
		return nil
	}
	slowest, classes := time.Duration(row.GetSlowestWakeMicros())*time.Microsecond, slices.Sorted(maps.Keys(row.GetWakes()))
	wakes := &v1.Activity_Wakes{Max: durationpb.New(slowest)}
	for _, count := range row.GetWakes() {
		wakes.Count += count
	}
	quantile := func(share float64) *durationpb.Duration {
		left := int(math.Ceil(share * float64(wakes.GetCount())))
		for _, class := range classes {
			if left -= int(row.GetWakes()[class]); left <= 0 {
				return durationpb.New(min(middleOf(class), slowest))
			}
		}
		return wakes.GetMax()
	}
	wakes.P50, wakes.P95 = quantile(0.5), quantile(0.95)
	return wakes
}
