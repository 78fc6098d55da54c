package integration_test

import (
	"strings"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// roll takes one step of the running roll-out. An actor, if one is named, is its next batch.
func (b *fixture) roll(actor string) error {
	request := &v1.ReconcileRolloutRequest{Actors: strings.Fields(actor), Cursor: actor, Last: true}
	b.read(func(s views.State) {
		for _, operation := range s.Rollouts() {
			request.Name, request.Version = operation.GetMetadata().GetName(), operation.GetMetadata().GetVersion()
		}
	})
	return b.send("", kinds.Operation, subjects.Reconcile, request)
}
