package projections

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestWakeQuantilesAreWithinFourPercent(t *testing.T) {
	for _, unit := range []time.Duration{10 * time.Microsecond, time.Millisecond, 37 * time.Second} {
		row := &v1.ActivityRow{}
		for i := 100; i > 0; i-- {
			addWake(row, time.Duration(i)*unit)
		}
		wakes := wakesOf(row)
		if wakes.GetCount() != 100 || wakes.GetMax().AsDuration() != 100*unit {
			t.Errorf("100 wakes of up to %s gave %v", 100*unit, wakes)
		}
		for got, want := range map[time.Duration]time.Duration{wakes.GetP50().AsDuration(): 50 * unit, wakes.GetP95().AsDuration(): 95 * unit} {
			if math.Abs(float64(got)/float64(want)-1) > 0.04 {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

// A tenant's snapshots may outlast it, so one commit can hold an event of the tenant after its end.
func TestALateEventDoesNotBringADeletedTenantsFiguresBack(t *testing.T) {
	store, err := open(Config{Dir: t.TempDir(), Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	now := timestamppb.Now()
	commandsAfter := func(note func(*Txn)) (commands int) {
		t.Helper()
		txn := store.Begin()
		defer txn.Discard()
		note(txn)
		txn.storeActivity()
		stored := txn.batch.Commit(pebble.NoSync)
		activity, err := store.Activity("acme", now.AsTime(), time.Minute)
		if err := errors.Join(stored, err); err != nil {
			t.Fatal(err)
		}
		for _, point := range activity.GetPoints() {
			commands += int(point.GetCommands())
		}
		return commands
	}
	before := commandsAfter(func(txn *Txn) {
		txn.countActivity(&v1.Event{Time: now, Tenant: "acme", Principal: "admin"}, views.Activity{})
	})
	after := commandsAfter(func(txn *Txn) {
		txn.countActivity(&v1.Event{Time: now, Name: "acme", Principal: "system"}, views.Activity{TenantDeleted: true})
		txn.countActivity(&v1.Event{Time: now, Tenant: "acme", Principal: "system"}, views.Activity{})
	})
	if before != 1 || after != 0 {
		t.Errorf("got %d commands before the tenant's end and %d after it, want 1 and 0", before, after)
	}
}
