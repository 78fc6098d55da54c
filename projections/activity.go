package projections

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// For the console's charts, the views count commands and time wakes in buckets of ten seconds. Each tenant has a ring of
// buckets, and so do all tenants together. The figures come from the log, so every server has the same, also after a restart.
const (
	activityStep = 10 * time.Second
	// MaxActivitySpan is how far back the ring reaches.
	MaxActivitySpan = time.Hour
	ringRows        = int64(MaxActivitySpan/activityStep) + 1
)

// bucketKey names an activity bucket.
type bucketKey struct {
	// tenant is empty for all together.
	tenant string
	// step counts the buckets since the Unix epoch.
	step int64
}

func stepAt(t time.Time) int64 { return t.Unix() / int64(activityStep/time.Second) }

func (k bucketKey) key() []byte {
	return numbered(key(activityTable, k.tenant), uint64(k.step%ringRows))
}

// decodeBucket returns an empty row in place of one from an earlier round of the ring.
func (r *reader) decodeBucket(wire []byte, step int64) *v1.ActivityRow {
	row := &v1.ActivityRow{}
	r.fail(proto.Unmarshal(wire, row))
	if row.GetStep() != step {
		return &v1.ActivityRow{Step: step}
	}
	return row
}

// countActivity adds an event to the bucket of all tenants, and to that of its own.
func (t *Txn) countActivity(event *v1.Event, activity views.Activity) {
	if activity.TenantDeleted {
		t.deleteActivity(event.GetName())
	}
	now := event.GetTime().AsTime()
	count := func(tenant string) {
		row := t.pendingBucket(bucketKey{tenant, stepAt(now)})
		switch principal := event.GetPrincipal(); {
		case event.GetFurther(): // a command counts once, with its first event
		case principal == "system" || strings.HasPrefix(principal, "worker:"):
			row.OwnCommands++
		default:
			row.Commands++
		}
		if requested := activity.WakeRequestTime; requested != nil {
			addWake(row, now.Sub(requested.AsTime()))
		}
	}
	count("")
	if tenant := event.GetTenant(); tenant != "" {
		count(tenant)
	}
}

// pendingBucket returns a bucket to change, which the commit will store.
func (t *Txn) pendingBucket(k bucketKey) *v1.ActivityRow {
	if row := t.buckets[k]; row != nil {
		return row
	}
	if t.buckets == nil {
		t.buckets = map[bucketKey]*v1.ActivityRow{}
	}
	if slices.Contains(t.deletedTenants, k.tenant) {
		t.store.cache.buckets[k] = &v1.ActivityRow{Step: k.step} // the stored one is about to go
	}
	row := t.store.cache.bucket(&t.stored, k)
	t.buckets[k], t.cacheAhead = row, true
	return row
}

// deleteActivity keeps a tenant's figures from a later tenant of the same name.
func (t *Txn) deleteActivity(tenant string) {
	t.deletedTenants = append(t.deletedTenants, tenant)
	ofTenant := func(k bucketKey, _ *v1.ActivityRow) bool { return k.tenant == tenant }
	maps.DeleteFunc(t.buckets, ofTenant)
	maps.DeleteFunc(t.store.cache.buckets, ofTenant)
	prefix := key(activityTable, tenant)
	for key := range t.stored.rows(prefix, prefixEnd(prefix)) {
		t.delete(key)
	}
}

func (t *Txn) storeActivity() {
	for k, row := range t.buckets {
		wire, err := codec.Marshal(row)
		t.stored.fail(err)
		t.set(k.key(), wire)
	}
}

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
		keys = append(keys, bucketKey{tenant, step}.key())
	}
	err := s.view(func(r *reader) error {
		for i, wire := range r.sparseRows(keys) {
			step := first + int64(i)
			row := r.decodeBucket(wire, step)
			if row.GetCommands()+row.GetOwnCommands() == 0 && len(row.GetWakes()) == 0 {
				continue
			}
			activity.Points = append(activity.Points, &v1.Activity_Point{
				Time: timeOf(step), Commands: row.GetCommands(), OwnCommands: row.GetOwnCommands(), Wakes: wakesOf(row),
			})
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

// Wakes are kept as a histogram. A wake's class is its time in microseconds,
// cut to this many leading bits, which gives 16 classes to each doubling.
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
			left -= int(row.GetWakes()[class])
			if left <= 0 {
				return durationpb.New(min(middleOf(class), slowest))
			}
		}
		return wakes.GetMax()
	}
	wakes.P50, wakes.P95 = quantile(0.5), quantile(0.95)
	return wakes
}
