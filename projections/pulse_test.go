package projections

import (
	"errors"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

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
		txn.storePulses()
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
		txn.notePulse(&v1.Event{Time: now, Tenant: "acme", Principal: "admin"}, views.Activity{})
	})
	after := commandsAfter(func(txn *Txn) {
		txn.notePulse(&v1.Event{Time: now, Name: "acme", Principal: "system"}, views.Activity{TenantDeleted: true})
		txn.notePulse(&v1.Event{Time: now, Tenant: "acme", Principal: "system"}, views.Activity{})
	})
	if before != 1 || after != 0 {
		t.Errorf("got %d commands before the tenant's end and %d after it, want 1 and 0", before, after)
	}
}
