package application

import (
	"slices"
	"strings"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// refuseCycle checks an application as a command would leave it. Only its own commands change
// what is above and below one, so any new cycle goes through it.
func refuseCycle(state views.State, ref kinds.Ref, labels map[string]string, spec *v1.ApplicationSpec) error {
	w := walk{state: state, seen: map[string]bool{ref.Name: true}}
	w.proposed = &v1.Application{Metadata: &v1.Metadata{Tenant: ref.Tenant, Name: ref.Name, Labels: labels}, Spec: spec}
	path := w.pathToProposed(ref, w.proposed)
	if path == nil {
		return nil
	}
	slices.Reverse(path)
	return apierr.Invalid("spec", "makes a cycle of applications, by name, by label or by spec.parent: %s", strings.Join(path, " > "))
}

// walk is a depth-first search down from the proposed application.
type walk struct {
	state    views.State
	proposed *v1.Application
	seen     map[string]bool
}

// pathToProposed returns the names on a way down from an application to the proposed one, last first, or nil if there is none.
// The application is nil if it does not exist.
func (w walk) pathToProposed(ref kinds.Ref, app *v1.Application) []string {
	goal := w.proposed.GetMetadata().GetName()
	if w.proposed.GetSpec().GetParent() == ref.Name || app.GetSpec().Declares(string(ref.Kind), goal) || views.Selects(app, w.proposed) {
		return []string{goal, ref.Name}
	}
	for _, child := range w.children(ref, app) {
		if w.seen[child.Name] {
			continue
		}
		w.seen[child.Name] = true
		if path := w.pathToProposed(child, w.state.Application(child.Tenant, child.Name)); path != nil {
			return append(path, ref.Name)
		}
	}
	return nil
}

func (w walk) children(ref kinds.Ref, app *v1.Application) []kinds.Ref {
	children := w.state.Dependants(ref)
	for _, component := range app.GetSpec().GetComponents() {
		if child := views.ComponentRef(ref.Tenant, component); child.Kind == kinds.Application {
			children = append(children, child)
		}
	}
	for _, child := range w.state.SelectableApplications(ref.Tenant, app.GetSpec().GetSelector()) {
		if !w.seen[child.Name] && views.Selects(app, w.state.Get(child)) {
			children = append(children, child)
		}
	}
	return children
}
