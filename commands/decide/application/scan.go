package application

import (
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// stepSize is how many objects one step of a scan looks at.
const stepSize = 256

// scan takes one step in finding the components that the spec asks for: it drops former members, then adds the declared
// ones, then the selected. Messages call this a survey. An object that the scan has passed joins and leaves by its own events.
func (s subject) scan() *v1.ApplicationSurveyed {
	var (
		at       = s.app.GetStatus().GetSurvey()
		stage    = at.GetStage()
		after    = views.ComponentRef(s.Ref.Tenant, at.GetAfter())
		step     = &v1.ApplicationSurveyed{}
		declared = s.declared()
		// The state does not have this step's own changes yet.
		decided = map[kinds.Ref]bool{}
	)
	for room := stepSize; stage <= s.lastStage(); stage, after = stage+1, (kinds.Ref{}) {
		for _, ref := range s.candidates(stage, after, room) {
			wanted := !s.deleting() && (declared[ref] || views.Selects(s.app, s.state.Get(ref)))
			switch {
			case decided[ref]:
			case stage == v1.ComponentSurvey_FORMER && !wanted:
				step.Left = append(step.Left, reference(ref))
			case stage != v1.ComponentSurvey_FORMER && wanted && !s.state.IsMember(s.Ref, ref):
				step.Joined = append(step.Joined, reference(ref))
			}
			decided[ref], after = true, ref
			room--
		}
		if room == 0 {
			step.Next = &v1.ComponentSurvey{Stage: stage, After: reference(after)}
			break
		}
	}
	return step
}

func (s subject) lastStage() v1.ComponentSurvey_Stage {
	if s.deleting() {
		return v1.ComponentSurvey_FORMER
	}
	return v1.ComponentSurvey_SELECTED
}

func (s subject) declared() map[kinds.Ref]bool {
	declared := make(map[kinds.Ref]bool, len(s.app.GetSpec().GetComponents()))
	for _, component := range s.app.GetSpec().GetComponents() {
		declared[views.ComponentRef(s.Ref.Tenant, component)] = true
	}
	return declared
}

// candidates returns a stage's next objects, and fewer than limit only at its end. After has no kind at its start.
func (s subject) candidates(stage v1.ComponentSurvey_Stage, after kinds.Ref, limit int) (refs []kinds.Ref) {
	tenant, spec := s.Ref.Tenant, s.app.GetSpec()
	switch stage {
	case v1.ComponentSurvey_FORMER:
		return s.state.Members(s.Ref, after, limit)
	case v1.ComponentSurvey_DECLARED:
		isLastDone := func(component *v1.ComponentReference) bool { return views.ComponentRef(tenant, component) == after }
		done := 1 + slices.IndexFunc(spec.GetComponents(), isLastDone)
		for _, component := range spec.GetComponents()[done:min(done+limit, len(spec.GetComponents()))] {
			refs = append(refs, views.ComponentRef(tenant, component))
		}
	default:
		for _, kind := range kinds.Components() {
			if kind < after.Kind || len(refs) == limit || !spec.GetSelector().Covers(string(kind)) {
				continue
			}
			from := kind.Ref(tenant, "")
			if kind == after.Kind {
				from = after
			}
			for _, name := range s.state.NamesAfter(from, limit-len(refs)) {
				refs = append(refs, kind.Ref(tenant, name))
			}
		}
	}
	return refs
}

func reference(ref kinds.Ref) *v1.ComponentReference {
	return &v1.ComponentReference{Kind: string(ref.Kind), Name: ref.Name}
}
