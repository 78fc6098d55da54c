package roostv1

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
)

// SplitTemplate returns the tenant and name of a template, as an object of a tenant names it.
func SplitTemplate(tenant, template string) (owner, name string) {
	return (&ActorSpec{Template: template}).TemplateIn(tenant)
}

// DataTemplate is the template that last ran over the actor's data.
func (x *Actor) DataTemplate() string {
	return cmp.Or(x.GetStatus().GetUpgrade().GetPendingFrom(), x.GetSpec().GetTemplate())
}

// CurrentTemplate is that of the actor's program or unsaved data. Without either it is the spec's,
// as it is while a revert drops them: the template of the saved data may have been deleted.
func (x *Actor) CurrentTemplate() string {
	if x.GetStatus().Host() == "" || x.GetStatus().GetState() == Actor_REVERTING {
		return x.GetSpec().GetTemplate()
	}
	return cmp.Or(x.GetStatus().GetUpgrade().GetStarting(), x.DataTemplate())
}

// UpgradePending reports whether the spec's template has yet to start over the actor's data.
func (x *ActorStatus) UpgradePending() bool { return x.GetUpgrade().GetPendingFrom() != "" }

// TemplateBefore is the one that the actor had before its pending upgrade, or else before its last.
func (x *ActorStatus) TemplateBefore() string {
	return cmp.Or(x.GetUpgrade().GetPendingFrom(), x.GetUpgrade().GetPreviousTemplate())
}

// BootsCold reports whether the next start is to be a new program, over saved data.
func (x *ActorStatus) BootsCold() bool { return x.GetRestarting() || x.UpgradePending() }

// SecretNames returns those that the actor's own env refers to.
func (x *ActorSpec) SecretNames() []string { return (&ExecutableSpec{Env: x.GetEnv()}).SecretNames() }

// Selects marks a request that goes by labels, and so has no name.
func (*UpgradeActorsRequest) Selects() {}

// Summary reads "180 of 200 upgraded, 2 failed".
func (x *RolloutStatus) Summary() string {
	text := fmt.Sprintf("%d of %d upgraded", x.GetUpgraded(), max(x.GetTotal(), x.GetUpgraded()+x.GetFailed()+x.GetDeferred()))
	if x.GetFailed() > 0 {
		text += fmt.Sprintf(", %d failed", x.GetFailed())
	}
	if x.GetDeferred() > 0 {
		text += fmt.Sprintf(", %d left for their next wake", x.GetDeferred())
	}
	return text
}

// EnvWith returns the spec's variables that an actor does not set, and then copies of the actor's.
func (x *ExecutableSpec) EnvWith(own []*EnvVar) []*EnvVar {
	env := slices.DeleteFunc(slices.Clone(x.GetEnv()), func(variable *EnvVar) bool {
		return slices.ContainsFunc(own, func(other *EnvVar) bool { return other.GetName() == variable.GetName() })
	})
	for _, variable := range own {
		env = append(env, proto.CloneOf(variable))
	}
	return env
}
