package snapshot

import (
	"fmt"
	"strings"
	"testing"

	"github.com/roost/roost/commands/decide/decidetest"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func TestBundlesHaveAQuotaUntilTheyExpire(t *testing.T) {
	w := decidetest.New(t, views.Snapshots(), views.Actors(), views.Tags(), views.Templates())
	w.Put(decidetest.Tenant("acme", &v1.TenantSpec{Quotas: &v1.Quotas{Bundles: 1}}))
	w.Apply(kinds.Snapshot.Ref("acme", "no-bundle"), &v1.SnapshotCreated{Spec: &v1.SnapshotSpec{Actor: "a"}})
	first, second := kinds.Snapshot.Ref("acme", "first"), kinds.Snapshot.Ref("acme", "second")
	check := func(want string) func(string, error) {
		return func(events string, err error) {
			t.Helper()
			if got := fmt.Sprint(events, " ", err); !strings.Contains(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
	upload := &v1.ReserveBundleRequest{Digest: "d", SizeBytes: 1}
	check("SnapshotCreated")(w.Send(Verbs(), subjects.Reserve, first, upload))
	check("quota bundles: the limit is 1 and the use is 1")(w.Send(Verbs(), subjects.Reserve, second, upload))
	check("BundleStored")(w.Send(Verbs(), subjects.Finish, first, &v1.FinishBundleRequest{Content: &v1.SnapshotContent{}}))
	// Code that is stored already can be used again at the limit.
	check("BundleKept")(w.Send(Verbs(), subjects.Reserve, first, &v1.ReserveBundleRequest{Digest: "d"}))
	check("SnapshotExpired")(w.Send(Verbs(), subjects.Expire, first, &v1.ExpireBundleRequest{}))
	check("SnapshotCreated")(w.Send(Verbs(), subjects.Reserve, second, upload))
}
