package commands

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Kind joins a kind's fold to its verbs.
type Kind struct {
	Fold  views.Fold
	Verbs []decision.Verb
	// Erase deletes an object with its tenant. Without it, the kind's delete does that, with `force` if it has one.
	Erase func(views.State, decision.Stamp) decision.Outcome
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

// Erase decides the end of one object in a tenant's cascade. It takes a pointer so that the tenants' own line can name it.
func (r *Registry) Erase(state views.State, stamp decision.Stamp) (decision.Outcome, error) {
	kind := stamp.Ref.Kind
	for _, registered := range *r {
		if registered.Fold.Kind == kind && registered.Erase != nil {
			return registered.Erase(state, stamp), nil
		}
	}
	remove, err := r.find(kind, subjects.Delete, true)
	if err != nil || kind.Global() {
		return decision.Outcome{}, apierr.Invalid("kind", "a tenant holds no %s", kind)
	}
	return remove.Decide(state, stamp, kind.DeleteRequest(stamp.Ref.Name, true))
}

// find returns a verb or, if there is none that the caller may use, INVALID_ARGUMENT.
func (r Registry) find(kind kinds.Kind, name subjects.Verb, internal bool) (*decision.Verb, error) {
	var known []string
	for _, registered := range r {
		if registered.Fold.Kind != kind {
			continue
		}
		for i := range registered.Verbs {
			verb := &registered.Verbs[i]
			switch {
			case verb.Name == name && verb.Internal && !internal:
				return nil, apierr.New(v1.Error_PERMISSION_DENIED, "only the server itself sends %s.%s", kind, name)
			case verb.Name == name:
				return verb, nil
			}
		}
		for _, verb := range registered.Verbs {
			if !verb.Internal {
				known = append(known, string(verb.Name))
			}
		}
	}
	return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "unknown verb %s for %s; %s", apierr.Quote(string(name)), kind.Plural(), apierr.Suggest(string(name), known))
}
