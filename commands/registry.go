package commands

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Kind is all that the writer and the views know of one kind. Only Fold and Verbs are required.
type Kind struct {
	Fold  views.Fold
	Verbs []decision.Verb
	// OnLowDisk names the verbs, beside delete, that a low disk does not refuse. They free space,
	// end work, see work through that is under way, or let an operator look.
	OnLowDisk []subjects.Verb

	// Rewrite returns the request that a public verb is decided on. It must not change the one that it gets.
	Rewrite func(views.State, decision.Stamp, proto.Message) proto.Message
	// Limit holds the outcome of any verb to the tenant's quotas. It may refuse it, or add events to it.
	Limit func(views.State, kinds.Ref, subjects.Verb, decision.Outcome) (decision.Outcome, error)

	// Erase deletes an object with its tenant. Without it, the kind's delete does that, with `force` if it has one.
	Erase decision.Hook
	// Refresh brings an object up to date at the end of a batch. A kind needs it if a fold marks its objects dirty.
	Refresh decision.Hook
	// ClockStep is for a kind that meters time.
	ClockStep *decision.ClockStep

	// BeforeDryRun does in a dry run what happens outside the writer before a command. An error refuses the command.
	BeforeDryRun func(decision.DryRun, decision.DryRunStep) error
	// AfterDryRun does in a dry run what controllers would do once a command has changed an object.
	AfterDryRun func(decision.DryRun, kinds.Ref)
}

// Registry is every kind that a server has.
type Registry []Kind

// Folds returns what the views need of the registry.
func (r Registry) Folds() []views.Fold {
	folds := make([]views.Fold, len(r))
	for i, kind := range r {
		folds[i] = kind.Fold
	}
	return folds
}

// Erase decides the deletion of one object along with its tenant.
// Its receiver is a pointer so that the tenants' own entry can name it before the registry is complete.
func (r *Registry) Erase(state views.State, stamp decision.Stamp) (decision.Outcome, error) {
	kind := stamp.Ref.Kind
	if registered := r.kind(kind); registered != nil && registered.Erase != nil {
		return registered.Erase(state, stamp), nil
	}
	_, remove, err := r.find(kind, subjects.Delete, true)
	if err != nil || kind.Global() {
		return decision.Outcome{}, apierr.Invalid("kind", "a tenant holds no %s", kind)
	}
	return remove.Decide(state, stamp, kind.DeleteRequest(stamp.Ref.Name, true))
}

// kind returns nil for a kind that is not registered.
func (r Registry) kind(kind kinds.Kind) *Kind {
	for i := range r {
		if r[i].Fold.Kind == kind {
			return &r[i]
		}
	}
	return nil
}

// find returns a verb and its kind. An unknown verb is INVALID_ARGUMENT, and an internal one from outside PERMISSION_DENIED.
func (r Registry) find(kind kinds.Kind, name subjects.Verb, internal bool) (*Kind, *decision.Verb, error) {
	var verbs []decision.Verb
	registered := r.kind(kind)
	if registered != nil {
		verbs = registered.Verbs
	}
	for i := range verbs {
		switch verb := &verbs[i]; {
		case verb.Name == name && verb.Internal && !internal:
			return nil, nil, apierr.New(v1.Error_PERMISSION_DENIED, "only the server itself sends %s.%s", kind, name)
		case verb.Name == name:
			return registered, verb, nil
		}
	}
	var public []string
	for _, verb := range verbs {
		if !verb.Internal {
			public = append(public, string(verb.Name))
		}
	}
	return nil, nil, apierr.New(v1.Error_INVALID_ARGUMENT, "unknown verb %s for %s; %s",
		apierr.Quote(string(name)), kind.Plural(), apierr.Suggest(string(name), public))
}
