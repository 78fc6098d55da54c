package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/decidetest"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestOperationsThatFailTogetherRetryApart(t *testing.T) {
	now, delays := time.Now(), map[time.Duration]bool{}
	for i := range 20 {
		operation := &v1.Operation{
			Metadata: &v1.Metadata{Uid: fmt.Sprint(i)},
			Spec:     &v1.OperationSpec{Deadline: timestamppb.New(now.Add(time.Hour))}, Status: &v1.OperationStatus{Attempts: 50},
		}
		delay := Retry(operation, now, "").GetRetryTime().AsTime().Sub(now)
		if delay < lastRetryDelay/2 || delay > lastRetryDelay {
			t.Errorf("the delay is %s", delay)
		}
		delays[delay] = true
	}
	if len(delays) < 15 {
		t.Errorf("20 operations have %d delays", len(delays))
	}
}

func TestOperationsThatEndedFirstGiveWay(t *testing.T) {
	w := decidetest.New(t, views.Operations())
	w.Put(decidetest.Tenant("acme", &v1.TenantSpec{Quotas: &v1.Quotas{Operations: 2}}))
	specOf := func(action v1.OperationSpec_Action) *v1.OperationSpec {
		return &v1.OperationSpec{Action: action, Tenant: "acme", TenantUid: "acme"}
	}
	end := func(names ...string) {
		for _, name := range names {
			w.Now = w.Now.Add(time.Second)
			w.Apply(kinds.Operation.Ref("", name), &v1.OperationSucceeded{})
		}
	}
	start := func(name, wantDeleted string) {
		t.Helper()
		var deleted []string
		for _, fact := range StartOperation(w.State(), kinds.Operation.Ref("", name), specOf(v1.OperationSpec_PREPARE_TEMPLATE)).Facts {
			w.Apply(fact.Ref, fact.Event)
			if w.Get(fact.Ref) == nil {
				deleted = append(deleted, fact.Ref.Name)
			}
		}
		if got := strings.Join(deleted, " "); got != wantDeleted {
			t.Fatalf("%s deleted %q, want %q", name, got, wantDeleted)
		}
	}
	// The admin's operation on the tenant itself neither counts nor goes.
	w.Apply(kinds.Operation.Ref("", "create"), &v1.OperationStarted{Spec: specOf(v1.OperationSpec_CREATE_TENANT)})
	end("create")
	start("a", "")
	start("b", "")
	start("c", "")
	end("c", "a", "b")
	start("d", "c a")
	start("e", "b")
	start("f", "")
}
