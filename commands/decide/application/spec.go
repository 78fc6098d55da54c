package application

import (
	"slices"
	"strings"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const maxDeclared = 10_000

func validateCreate(request *v1.CreateApplicationRequest, violations *apierr.Faults) {
	checkSpec(request.GetSpec(), violations)
}

func checkSpec(spec *v1.ApplicationSpec, violations *apierr.Faults) {
	if spec.GetCore() != "" {
		violations.Check("spec.core", kinds.Executable.CheckName(spec.GetCore()))
	}
	if spec.GetParent() != "" {
		violations.Check("spec.parent", kinds.Application.CheckName(spec.GetParent()))
	}
	if spec.GetSelector() != nil {
		checkSelector(spec.GetSelector(), violations)
	}
	if count := len(spec.GetComponents()); count > maxDeclared {
		violations.Add("spec.components", "has %d items; the limit is %d, but spec.selector finds any number", count, maxDeclared)
		return
	}
	seen := map[kinds.Ref]bool{}
	for i, component := range spec.GetComponents() {
		path, ref := codec.IndexPath("spec.components", i), views.ComponentRef("", component)
		switch {
		case !checkKind(path+".kind", component.GetKind(), violations):
		case seen[ref]:
			violations.Add(path, "names %s again", ref)
		case ref.Kind == kinds.Executable && ref.Name == spec.GetCore() && ref.Name != "":
			violations.Add(path, "names %s, which is the core", ref)
		default:
			violations.Check(path+".name", ref.Kind.CheckName(ref.Name))
		}
		seen[ref] = true
	}
}

func checkSelector(selector *v1.ComponentSelector, violations *apierr.Faults) {
	if len(selector.GetMatchLabels()) == 0 {
		violations.Add("spec.selector.matchLabels", "needs at least one label")
	}
	rules.CheckLabels("spec.selector.matchLabels", selector.GetMatchLabels(), rules.MaxLabels, violations)
	if count, limit := len(selector.GetKinds()), len(kinds.Components()); count > limit {
		violations.Add("spec.selector.kinds", "has %d items; the limit is %d", count, limit)
		return
	}
	for i, word := range selector.GetKinds() {
		checkKind(codec.IndexPath("spec.selector.kinds", i), word, violations)
	}
}

func checkKind(path, word string, violations *apierr.Faults) (valid bool) {
	var known []string
	for _, kind := range kinds.Components() {
		known = append(known, string(kind))
	}
	if valid = slices.Contains(known, strings.ToLower(word)); !valid {
		violations.Add(path, "must be one of %s, not %s", strings.Join(known, ", "), apierr.Quote(word))
	}
	return valid
}
