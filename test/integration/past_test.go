package integration_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// checkPast wants each of the newest changes' objects back from history, and returns the changes.
func (b *fixture) checkPast(count uint64) (changes []*v1.Change) {
	b.t.Helper()
	head := b.store.Head().Position
	page, err := b.store.Changes(head-min(head, count, b.views.Window), projections.ChangeFilter{}, 0)
	must(b.t, err)
	for _, wire := range page.Changes {
		change := &v1.Change{}
		must(b.t, proto.Unmarshal(wire.Wire, change))
		b.checkMoment(change, projections.Moment{Position: change.GetPosition()})
		changes = append(changes, change)
	}
	return changes
}

func (b *fixture) checkMoment(change *v1.Change, moment projections.Moment) {
	b.t.Helper()
	ref := kinds.Kind(change.GetKind()).Ref(change.GetTenant(), change.GetName())
	want := ref.Kind.New()
	must(b.t, proto.Unmarshal(change.GetObject(), want))
	got, err := b.store.At(b.t.Context(), ref, moment, 0)
	if gone := apierr.Code(err) == v1.Error_NOT_FOUND; gone != change.GetDeleted() || !gone && !proto.Equal(got, want) {
		b.t.Fatalf("after %s at %d, %s is %v (%v), not %v", change.GetType(), change.GetPosition(), ref, got, err, want)
	}
}

func TestThePastCostsABoundedNumberOfReads(t *testing.T) {
	b := readyFixture(t)
	// The first life ends on the version that would be copied, and the second just after one.
	for _, updates := range []int{62, 63, 300} {
		b.request("acme.pool.delete", "", `{"name":"p"}`)()
		_ = b.send("acme", kinds.Pool, "reconcile", &v1.ReconcilePoolRequest{Name: "p"}) // at first there is none
		b.request("acme.pool.create", "", `{"metadata":{"name":"p"}}`)()
		for i := range updates - 1 {
			b.request("acme.pool.update", "", fmt.Sprintf(`{"metadata":{"name":"p","labels":{"n":"%d"}}}`, i))()
		}
	}
	changes := b.checkPast(1000)
	if len(changes) < 425 {
		t.Fatalf("there are only %d changes", len(changes))
	}
	for _, change := range changes[len(changes)-425:] { // each has a commit, and so a time, of its own
		b.checkMoment(change, projections.Moment{Time: new(change.GetTime().AsTime())})
	}

	b.log.reads.Store(0)
	worst := changes[len(changes)-1-300%64-1]
	b.checkMoment(worst, projections.Moment{Position: worst.GetPosition()})
	if count := b.log.reads.Load(); count != 63 {
		t.Errorf("version %d took %d reads of the log", worst.GetVersion(), count)
	}
}
