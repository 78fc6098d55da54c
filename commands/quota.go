package commands

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/subjects"
)

// withinQuotas applies the quotas that hold alike for the decisions of all kinds.
func (c *command) withinQuotas(state views.State, outcome decision.Outcome) (decision.Outcome, error) {
	if quota, limited := rules.ObjectQuotas[c.kind]; limited && c.verb == subjects.Create {
		return outcome, quota.Check(state.Tenant(c.ref.Tenant), 1, func(tenant string) int { return state.Held(tenant, c.kind) })
	}
	return rules.ExpireOverQuota(state, c.ref.Tenant, outcome), nil
}
