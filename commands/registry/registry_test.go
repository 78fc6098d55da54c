package registry

import (
	"slices"
	"testing"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
)

func TestEveryKindIsRegisteredAndGoesWithItsTenant(t *testing.T) {
	all := New(Policies{})
	for _, kind := range kinds.All() {
		at := slices.IndexFunc(all, func(registered commands.Kind) bool { return registered.Fold.Kind == kind })
		switch {
		case at < 0:
			t.Errorf("%s has no entry in the registry", kind)
		case kind.ReplyType() == nil || kind.ListType() == nil:
			t.Errorf("%s lacks a message for its replies or its lists", kind)
		case !kind.Global() && all[at].Erase == nil && !slices.ContainsFunc(all[at].Verbs, isDelete):
			t.Errorf("%s has neither a delete nor an Erase, so a tenant that holds one could never be deleted", kind)
		}
	}
}

func isDelete(verb decision.Verb) bool { return verb.Name == subjects.Delete }

func TestEachVerbForALowDiskIsOneOfItsKind(t *testing.T) {
	for _, kind := range New(Policies{}) {
		for _, name := range kind.OnLowDisk {
			if !slices.ContainsFunc(kind.Verbs, func(verb decision.Verb) bool { return verb.Name == name }) {
				t.Errorf("%s has no verb %s", kind.Fold.Kind, name)
			}
		}
	}
}
