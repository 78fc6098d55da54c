package access

import (
	"cmp"
	"slices"
	"strings"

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

// reprogrammed returns the programs whose code, data or env a command would choose.
func (c Caller) reprogrammed(state views.State, ref kinds.Ref, request proto.Message) []*v1.ExecutableSpec {
	switch r := request.(type) {
	case *v1.CreateActorRequest:
		if len(r.GetSpec().GetEnv()) > 0 {
			return usablePrograms(state, ref.Tenant, r.GetSpec().GetTemplate())
		}
	case *v1.UpdateActorRequest:
		if slices.ContainsFunc(r.GetUpdateMask().GetPaths(), func(path string) bool {
			path = strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(path, "_", "")), "spec.")
			return path == "template" || path == "env"
		}) {
			return append(programsOf(state, ref), usablePrograms(state, ref.Tenant, r.GetSpec().GetTemplate())...)
		}
	case *v1.UpgradeActorsRequest:
		return usablePrograms(state, ref.Tenant, r.GetTemplate())
	case *v1.RetryOperationRequest:
		return usablePrograms(state, c.Tenant(), c.ownRollout(state, ref).GetTemplate())
	case *v1.RevertActorRequest:
		return revertedTo(state, state.Actor(ref.Tenant, ref.Name), r)
	}
	return nil
}

// forkedFrom has the program of the snapshot that a fork starts from, which may not be its parent's any more.
func forkedFrom(state views.State, tenant string, request *v1.ForkActorRequest) []*v1.ExecutableSpec {
	name := cmp.Or(request.GetSnapshot(), state.Actor(tenant, request.GetFrom()).GetStatus().GetLatestSnapshot())
	return programsOf(state, kinds.Snapshot.Ref(tenant, name))
}

// revertedTo is empty for a revert to the template that the actor has. Otherwise it has the programs before and after.
func revertedTo(state views.State, actor *v1.Actor, request *v1.RevertActorRequest) []*v1.ExecutableSpec {
	if actor == nil {
		return nil
	}
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	template := cmp.Or(status.GetUpgrade().GetPreviousTemplate(), actor.DataTemplate())
	if name := cmp.Or(request.GetSnapshot(), status.GetLatestSnapshot()); request.GetUpgrade() {
		template = cmp.Or(status.TemplateBefore(), template)
	} else if name != "" {
		template = state.Snapshot(tenant, name).GetSpec().GetTemplate()
	}
	if kinds.Template.Ref(v1.SplitTemplate(tenant, template)) == kinds.Template.Ref(actor.GetSpec().TemplateIn(tenant)) {
		return nil
	}
	return append(usablePrograms(state, tenant, template), programsOf(state, kinds.RefOf(actor))...)
}

// usablePrograms leaves a template that the tenant cannot use to the decision, whose refusal does not tell what it runs.
func usablePrograms(state views.State, tenant, template string) []*v1.ExecutableSpec {
	ref := kinds.Template.Ref(v1.SplitTemplate(tenant, template))
	if ref.Tenant != tenant && state.Template(ref.Tenant, ref.Name).GetSpec().GetScope() != v1.Visibility_PUBLISHED {
		return nil
	}
	return programsOf(state, ref)
}
