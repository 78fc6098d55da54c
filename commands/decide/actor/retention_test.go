package actor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/roost/roost/commands/decide/decidetest"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// sleeper is a SUSPENDED actor of template v2 that keeps the snapshots s1, s2 and s3. It took s1 with v1, before its upgrade.
func sleeper(t *testing.T, quotas *v1.Quotas) (*decidetest.World, kinds.Ref) {
	w := decidetest.New(t, views.Actors(), views.Snapshots(), views.Tags(), views.Templates())
	ref := kinds.Actor.Ref("acme", "a")
	w.Put(decidetest.Tenant("acme", &v1.TenantSpec{Quotas: quotas}), &v1.Actor{
		Metadata: &v1.Metadata{Tenant: ref.Tenant, Name: ref.Name},
		Spec:     &v1.ActorSpec{Template: "v2"},
		Status: &v1.ActorStatus{
			State: v1.Actor_SUSPENDED, Goal: v1.Actor_SUSPENDED, Snapshots: []string{"s1", "s2", "s3"}, LatestSnapshot: "s3",
			Upgrade: &v1.UpgradeStatus{PreviousTemplate: "v1", PreviousSnapshot: "s1"},
		},
	})
	for _, name := range []string{"v1", "v2"} {
		w.Put(&v1.Template{Metadata: &v1.Metadata{Tenant: "acme", Name: name, Uid: name}})
	}
	for name, template := range map[string]string{"s1": "v1", "s2": "v2", "s3": "v2"} {
		w.Apply(kinds.Snapshot.Ref("acme", name), &v1.SnapshotCreated{Spec: &v1.SnapshotSpec{Template: template, TemplateUid: template}})
	}
	return w, ref
}

func TestTheQuotaOfSnapshotsRefusesOnlyAPin(t *testing.T) {
	for _, c := range []struct {
		quota     uint32
		automatic bool
		want      string
	}{
		{4, false, "ActorSnapshotPinned <nil>"},
		{3, false, "quota snapshots: the limit is 3 and the use is 3"},
		{3, true, "<nil>"},
	} {
		w, ref := sleeper(t, &v1.Quotas{Snapshots: c.quota})
		events, err := w.Send(Verbs(Policy{}), subjects.Snapshot, ref, &v1.SnapshotActorRequest{Automatic: c.automatic})
		if got := fmt.Sprint(events, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestUndoingAnUpgradeExpiresNoSnapshot(t *testing.T) {
	w, ref := sleeper(t, nil)
	actor := w.State().Actor(ref.Tenant, ref.Name)
	outcome, err := HandleOf(w.State(), decision.Stamp{Time: w.Now}, actor).Undo(decision.Outcome{})
	if err != nil {
		t.Fatal(err)
	}
	for _, fact := range outcome.Facts {
		w.Apply(fact.Ref, fact.Event)
	}
	status := actor.GetStatus()
	got := fmt.Sprint(actor.GetSpec().GetTemplate(), " ", status.GetLatestSnapshot(), " ", status.GetSnapshots(), status.Pin("s3"))
	if want := "v1 s1 [s1 s2 s3] DATA_LOSS"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
