package projections

import (
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The views count commands and time wakes, for each tenant and for all, in a ring of rows.
// The figures come from the log, so every server has the same, also after a restart.
const (
	activityStep = 10 * time.Second
	// MaxActivitySpan is how far back the ring reaches.
	MaxActivitySpan = time.Hour
	ringRows        = int64(MaxActivitySpan/activityStep) + 1
)

type pulseKey struct {
	// tenant is empty for all together.
	tenant string
	step   int64
}

func stepAt(t time.Time) int64 { return t.Unix() / int64(activityStep/time.Second) }

func (k pulseKey) key() []byte { return numbered(key(pulseTable, k.tenant), uint64(k.step%ringRows)) }

// decodePulse returns an empty row in place of one from an earlier round of the ring.
func (r *reader) decodePulse(wire []byte, step int64) *v1.ActivityRow {
	row := &v1.ActivityRow{}
	if r.fail(proto.Unmarshal(wire, row)); row.GetStep() != step {
		return &v1.ActivityRow{Step: step}
	}
	return row
}

// notePulse takes an event before it is applied to current.
func (t *Txn) notePulse(event *v1.Event, activity views.Activity) {
	if activity.TenantDeleted {
		t.forgetPulses(event.GetName())
	}
	now := event.GetTime().AsTime()
	note := func(k pulseKey) {
		row := t.pulses[k]
		if row == nil {
			if slices.Contains(t.forgotten, k.tenant) {
				t.store.cache.pulses[k] = &v1.ActivityRow{Step: k.step}
			}
			row = t.store.cache.pulse(&t.stored, k)
			t.pulses[k], t.dirty = row, true
		}
		switch principal := event.GetPrincipal(); {
		case event.GetFurther():
		case principal == "system" || strings.HasPrefix(principal, "worker:"):
			row.OwnCommands++
		default:
			row.Commands++
		}
		if requested := activity.WakeRequestTime; requested != nil {
			addWake(row, now.Sub(requested.AsTime()))
		}
	}
	if t.pulses == nil {
		t.pulses = map[pulseKey]*v1.ActivityRow{}
	}
	note(pulseKey{step: stepAt(now)})
	if tenant := event.GetTenant(); tenant != "" {
		note(pulseKey{tenant, stepAt(now)})
	}
}

// forgetPulses keeps a tenant's figures from the next one of its name.
func (t *Txn) forgetPulses(tenant string) {
	t.forgotten = append(t.forgotten, tenant)
	ofTenant := func(k pulseKey, _ *v1.ActivityRow) bool { return k.tenant == tenant }
	maps.DeleteFunc(t.pulses, ofTenant)
	maps.DeleteFunc(t.store.cache.pulses, ofTenant)
	prefix := key(pulseTable, tenant)
	for key := range t.stored.rows(prefix, beyond(prefix)) {
		t.delete(key)
	}
}

func (t *Txn) storePulses() {
	for k, row := range t.pulses {
		wire, err := codec.Marshal(row)
		t.stored.fail(err)
		t.set(k.key(), wire)
	}
}
