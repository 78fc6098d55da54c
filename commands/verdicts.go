package commands

import (
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// A commit takes at most so many verdicts along. The controller of applications logs the rest.
const maxBatchVerdicts = 256

// addVerdicts ends a batch with the verdicts that its events have changed, so that no
// read finds an application READY beside a component that has failed.
func (b *batch) addVerdicts(registry Registry) error {
	for i := 0; i < maxBatchVerdicts && b.txn.Size() < 2*maxBatchBytes && b.txn.Err() == nil; i++ {
		app, stirred := b.txn.NextStirred()
		if !stirred {
			break
		}
		rules, err := registry.find(app.Kind, subjects.Reconcile, true)
		if err != nil {
			return err
		}
		c := &command{
			envelope: envelope{principal: "system", internal: true, caller: access.Admin(), tenant: app.Tenant, kind: app.Kind, verb: subjects.Reconcile},
			rules:    rules, ref: app, request: &v1.ReconcileApplicationRequest{Name: app.Name},
		}
		if _, err := b.decide(c, decision.Stamp{Ref: app, Time: b.now, Since: b.since}); err != nil {
			return err
		}
	}
	return b.txn.Err()
}
