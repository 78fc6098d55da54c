package access

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// steersOperation reports whether a command is one that a tenant's token may send for its own roll-outs.
func (c Caller) steersOperation(kind kinds.Kind, verb subjects.Verb) bool {
	return kind == kinds.Operation && (verb == subjects.Cancel || verb == subjects.Retry) && c.token.GetSpec().GetScope() == v1.TokenSpec_WRITE
}

// ownRollout returns nil unless ref is a roll-out in the caller's tenant.
func (c Caller) ownRollout(state views.State, ref kinds.Ref) *v1.RolloutSpec {
	if ref.Kind != kinds.Operation || !c.isAboutOwnTenant(state, ref) {
		return nil
	}
	return state.Operation(ref.Name).GetSpec().GetRollout()
}

// switchedTo returns the programs that a command would have actors change to.
func (c Caller) switchedTo(state views.State, ref kinds.Ref, request proto.Message) []*v1.ExecutableSpec {
	ofSnapshot := func(name string) []*v1.ExecutableSpec { return programsOf(state, kinds.Snapshot.Ref(ref.Tenant, name)) }
	switch r := request.(type) {
	case *v1.UpdateActorRequest:
		return usablePrograms(state, ref.Tenant, r.GetSpec().GetTemplate())
	case *v1.UpgradeActorsRequest:
		return usablePrograms(state, ref.Tenant, r.GetTemplate())
	case *v1.RetryOperationRequest:
		return usablePrograms(state, c.Tenant(), c.ownRollout(state, ref).GetTemplate())
	case *v1.ForkActorRequest:
		return append(ofSnapshot(r.GetSnapshot()), ofSnapshot(state.Actor(ref.Tenant, r.GetFrom()).GetStatus().GetLatestSnapshot())...)
	case *v1.RevertActorRequest:
		return revertedTo(state, state.Actor(ref.Tenant, ref.Name), r)
	}
	return nil
}

// revertedTo is empty for a revert that keeps the template. Otherwise it has the programs before and after.
func revertedTo(state views.State, actor *v1.Actor, request *v1.RevertActorRequest) []*v1.ExecutableSpec {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	template, name := actor.DataTemplate(), request.GetSnapshot()
	if name == "" && (!request.GetUpgrade() || status.UpgradePending()) {
		name = status.GetLatestSnapshot()
	}
	if previous := status.GetUpgrade().GetPreviousTemplate(); name != "" {
		template = state.Snapshot(tenant, name).GetSpec().GetTemplate()
	} else if previous != "" {
		template = previous
	}
	if request.GetKeepTemplate() || kinds.Template.Ref(v1.SplitTemplate(tenant, template)) == kinds.Template.Ref(actor.GetSpec().TemplateIn(tenant)) {
		return nil
	}
	return append(usablePrograms(state, tenant, template), programsOf(state, kinds.RefOf(actor))...)
}

// usablePrograms leaves a template that the tenant cannot use to the decision, which tells less.
func usablePrograms(state views.State, tenant, template string) []*v1.ExecutableSpec {
	ref := kinds.Template.Ref(v1.SplitTemplate(tenant, template))
	if ref.Tenant != tenant && state.Template(ref.Tenant, ref.Name).GetSpec().GetScope() != v1.Visibility_PUBLISHED {
		return nil
	}
	return programsOf(state, ref)
}
