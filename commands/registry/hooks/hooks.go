// Package hooks holds what kinds add to the writer and the views beside their verbs and folds.
// The hooks are pure, as decisions are. Package registry attaches them to their kinds.
//
// This file has the hooks that every kind gets.
package hooks

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// Quotas applies the quotas that hold alike for all kinds. A create must fit the quota on the number of the kind's
// objects, if there is one. An outcome that saves a snapshot expires older ones, if that would exceed the quota on bytes.
func Quotas(state views.State, ref kinds.Ref, verb subjects.Verb, outcome decision.Outcome) (decision.Outcome, error) {
	if quota, limited := rules.ObjectQuotas[ref.Kind]; limited && verb == subjects.Create {
		return outcome, quota.Check(state.Tenant(ref.Tenant), 1, func(tenant string) int { return state.CountInTenant(tenant, ref.Kind) })
	}
	return rules.ExpireOverQuota(state, ref.Tenant, outcome), nil
}

// AttributeImages sets sandbox.imageByTenant wherever a request names an image, so that a tenant cannot clear it.
// An image that the object has already keeps its value, whoever sends the command. A new one from a tenant's token gets true.
func AttributeImages(state views.State, stamp decision.Stamp, request proto.Message) proto.Message {
	if len(sandboxes.WithImages(request)) == 0 {
		return request
	}
	stored := map[string]bool{}
	for _, sandbox := range sandboxes.WithImages(state.Get(stamp.Ref)) {
		stored[sandbox.GetImage()] = sandbox.GetImageByTenant()
	}
	request = proto.Clone(request)
	for _, sandbox := range sandboxes.WithImages(request) {
		byTenant, known := stored[sandbox.GetImage()]
		if !known {
			byTenant = stamp.ByTenant || sandbox.GetImageByTenant()
		}
		sandbox.ImageByTenant = byTenant
	}
	return request
}
