package integration_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// tenantCaller makes a token that may change all of tenant acme.
func (b *fixture) tenantCaller() (caller access.Caller) {
	b.t.Helper()
	b.do("_.token.create", createToken("own", "own", `"scope":"WRITE","tenant":"acme"`))
	b.read(func(s views.State) { caller = access.ForToken(s.Token("own")) })
	return caller
}

func expectOverloaded(t *testing.T, reply string) {
	t.Helper()
	expect(t, reply, "RESOURCE_EXHAUSTED")
	if !strings.Contains(reply, `"reason":"OVERLOADED"`) {
		t.Fatalf("%s does not say that it is safe to send again", reply)
	}
}

func TestATenantOverItsRateIsToldToTryAgain(t *testing.T) {
	b := readyFixture(t)
	b.do("_.tenant.update", `{"name":"acme","updateMask":"quotas","spec":{"quotas":{"commandsPerSecond":1}}}`)
	caller := b.tenantCaller()
	// The second command is over the rate, unless the machine stood still for a second before it.
	for range 100 {
		if reply := b.requestAs(caller, "acme.pool.delete", "", `{"name":"none"}`)(); codeOf(reply) != "NOT_FOUND" {
			expectOverloaded(t, reply)
			b.do("acme.actor.create", create("a")) // the admin has no rate
			return
		}
	}
	t.Fatal("no command was refused")
}

func TestALowDiskRefusesOnlyNewWork(t *testing.T) {
	var low atomic.Bool
	b := readyFixture(t, func(b *fixture) {
		b.config.CheckDisk = func(newWork bool) error {
			if newWork && low.Load() {
				return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the disk is low")
			}
			return nil
		}
	})
	b.do("acme.actor.create", create("a"))
	b.do("acme.actor.resume", `{"name":"a"}`)
	must(t, b.report("a", "started", 0))
	b.do("acme.executable.create", createRun("e", ""))
	b.tenantCaller()
	low.Store(true)

	expect(t, b.request("acme.actor.create", "", create("b"))(), "RESOURCE_EXHAUSTED")
	b.do("acme.actor.resume", `{"name":"a"}`) // it logs nothing
	b.do("acme.actor.suspend", `{"name":"a"}`)
	b.do("acme.executable.stop", `{"name":"e"}`)
	b.do("_.token.revoke", `{"name":"own"}`)
	b.do("_.worker.drain", `{"name":"w"}`)
	b.do("acme.actor.delete", `{"name":"a","force":true}`)
	must(t, b.writer.As("system").Send(t.Context(), "acme", kinds.Template, subjects.Create, templateNamed("u")))
}

func TestAQuotaOnObjectsRefusesOnlyACreate(t *testing.T) {
	b := readyFixture(t)
	b.do("_.tenant.update", `{"name":"acme","updateMask":"quotas","spec":{"quotas":{"pools":1}}}`)
	b.do("acme.pool.create", `{"metadata":{"name":"p"}}`)
	expect(t, b.request("acme.pool.create", "", `{"metadata":{"name":"q"}}`)(), "RESOURCE_EXHAUSTED")
	b.do("acme.pool.update", `{"metadata":{"name":"p","labels":{"x":"1"}}}`)
}

func TestAnImageIsAttributedToWhoeverBroughtIt(t *testing.T) {
	b := readyFixture(t)
	for name, c := range map[string]struct {
		caller   access.Caller
		byTenant bool
	}{"admins": {access.Admin(), false}, "tenants": {b.tenantCaller(), true}} {
		spec := `{"executable":{"executablePath":"/x","executionType":"SANDBOX","sandbox":{"image":"busybox","imageByTenant":false}}}`
		expect(t, b.requestAs(c.caller, "acme.template.create", "", `{"metadata":{"name":"`+name+`"},"spec":`+spec+`}`)(), "")
		b.read(func(s views.State) {
			if sandbox := s.Template("acme", name).GetSpec().GetExecutable().GetSandbox(); sandbox.GetImageByTenant() != c.byTenant {
				t.Errorf("the %s sandbox is %v", name, sandbox)
			}
		})
	}
}
