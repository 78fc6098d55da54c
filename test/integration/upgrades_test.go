package integration_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Upgrades, restarts and roll-outs come at random amid all else that happens to actors.
func TestNewCodeNeverStartsOverUnsavedData(t *testing.T) {
	checkRandom(t, 20, func(t *rapid.T) {
		b := readyFixture(t)
		for range 200 {
			step := b.drawStep(t)
			if rapid.IntRange(0, 2).Draw(t, "on upgrades") == 0 {
				step = b.drawUpgradeStep(t)
			}
			if step() == "INTERNAL" {
				t.Fatal("a decision gave events that its fold refuses, or a due timer stood still")
			}
			b.read(func(s views.State) {
				for _, name := range actorNames {
					checkUpgrade(t, s, s.Actor("acme", name))
				}
			})
		}
		_, err := b.store.Verify(t.Context())
		must(t, err)
	})
}

func checkUpgrade(t *rapid.T, s views.State, actor *v1.Actor) {
	status, upgrade := actor.GetStatus(), actor.GetStatus().GetUpgrade()
	switch previous := upgrade.GetPreviousSnapshot(); {
	case actor == nil || status.GetState() == v1.Actor_DELETING:
	case upgrade.GetStarting() != "" && status.GetUnsavedOn() != "":
		t.Fatalf("new code starts over unsaved data: %v", actor)
	case previous != "" && (!slices.Contains(status.GetSnapshots(), previous) ||
		s.Snapshot("acme", previous).GetStatus().GetState() != v1.Snapshot_READY):
		t.Fatalf("the snapshot from before is gone: %v", actor)
	case s.TemplateOf(actor) == nil:
		t.Fatalf("the template is gone: %v", actor)
	}
}

func (b *fixture) drawUpgradeStep(t *rapid.T) step {
	name := rapid.SampledFrom(actorNames).Draw(t, "name")
	template := rapid.SampledFrom([]string{"t", "u", "acme/u"}).Draw(t, "template")
	flag := rapid.Bool().Draw(t, "flag")
	request := func(subject, format string, args ...any) func() string {
		return func() string { return codeOf(b.request("acme."+subject, "", fmt.Sprintf(format, args...))()) }
	}
	create := request("template.create", `{"metadata":{"name":"u"},"spec":{"executable":{"executablePath":"x"}}}`)
	return rapid.SampledFrom([]step{
		b.advanceRollouts, b.advanceRollouts, b.advanceRollouts, create, create,
		request("actor.update", `{"name":%q,"updateMask":"template","spec":{"template":%q}}`, name, template),
		request("actor.restart", `{"name":%q}`, name),
		request("actor.upgrade", `{"all":true,"template":%q,"minReady":%q}`, template, map[bool]string{true: "1h", false: "0s"}[flag]),
		request("actor.revert", `{"name":%q,"upgrade":%t,"keepTemplate":%t}`, name, flag, !flag),
		request("template.delete", `{"name":"u","force":%t}`, flag),
	}).Draw(t, "step")
}

func (b *fixture) advanceRollouts() (code string) {
	var running []*v1.Operation
	b.read(func(s views.State) { running = s.Rollouts() })
	for i := 0; i < len(running) && code == ""; i++ {
		metadata := running[i].GetMetadata()
		request := &v1.ReconcileRolloutRequest{Name: metadata.GetName(), Version: metadata.GetVersion(), Cursor: "c", Last: true}
		if running[i].GetStatus().GetRollout().GetCursor() == "" {
			request.Actors = actorNames
		}
		code = errorCode(b.send("", kinds.Operation, subjects.Reconcile, request))
	}
	return code
}

func TestAnActorHasATemplateWhileItsFirstStartIsReverted(t *testing.T) {
	b := readyFixture(t)
	b.do("acme.template.create", `{"metadata":{"name":"u"},"spec":{"executable":{"executablePath":"x"}}}`)
	b.do("acme.actor.create", create("a"))
	b.do("acme.actor.update", `{"name":"a","updateMask":"template","spec":{"template":"u"}}`)
	b.do("acme.template.delete", `{"name":"t","force":true}`)
	b.do("acme.actor.resume", `{"name":"a"}`)
	b.do("acme.actor.revert", `{"name":"a","keepTemplate":true}`)

	var template *v1.Template
	actor := b.actor("a")
	b.read(func(s views.State) { template = s.TemplateOf(actor) })
	if actor.GetStatus().GetState() != v1.Actor_REVERTING || template.GetMetadata().GetName() != "u" {
		t.Fatalf("want REVERTING with template u, got %v with %v", actor, template)
	}
}
