package token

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

func TestATenantsOldestSessionGivesWayToItsQuota(t *testing.T) {
	w := decidetest.New(t, views.Tokens())
	w.Put(decidetest.Tenant("acme", &v1.TenantSpec{Quotas: &v1.Quotas{ConsoleSessions: 2}}))
	for _, name := range []string{"one", "two"} {
		w.Put(&v1.Token{Metadata: &v1.Metadata{Name: name, Uid: name}, Spec: &v1.TokenSpec{Tenant: "acme"}})
	}
	open := func(session string, opener *v1.TokenReference, want string) {
		t.Helper()
		events, err := w.Send(Verbs(), subjects.Invite, kinds.Token.Ref("", session), &v1.InviteTokenRequest{ActsFor: opener})
		if got := fmt.Sprint(events, " ", err); !strings.Contains(got, want) {
			t.Fatalf("%s: got %q, want %q", session, got, want)
		}
		w.Now = w.Now.Add(minSessionAge / 4)
	}
	one, two := &v1.TokenReference{Name: "one", Uid: "one"}, &v1.TokenReference{Name: "two", Uid: "two"}
	open("z-first", one, "TokenCreated <nil>")
	open("second", two, "TokenCreated <nil>")
	open("early", two, "quota consoleSessions: the limit is 2 and the use is 2")
	open("admins", nil, "TokenCreated <nil>")
	open("late", two, "TokenRevoked TokenCreated <nil>")
	if state := w.State(); state.Token("z-first") != nil || state.CountSessions("acme") != 2 {
		t.Errorf("the oldest is %v, of %d", state.OldestSession("acme"), state.CountSessions("acme"))
	}
}
