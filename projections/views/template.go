package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Templates is the fold of templates.
func Templates() Fold { return foldOf(newTemplate, updateTemplate, templateMarks) }

// Template reads one template.
func (s State) Template(tenant, name string) *v1.Template {
	return get[*v1.Template](s, kinds.Template.Ref(tenant, name))
}

// TemplateOf reads an actor's template.
func (s State) TemplateOf(actor *v1.Actor) *v1.Template {
	return s.Template(actor.GetSpec().TemplateIn(actor.GetMetadata().GetTenant()))
}

func newTemplate(e *v1.TemplateCreated) *v1.Template {
	return &v1.Template{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec()}
}

func updateTemplate(_ *v1.Template, event proto.Message) fate {
	if _, ok := event.(*v1.TemplateDeleted); ok {
		return deleted
	}
	return illegal
}

func templateMarks(template *v1.Template) Marks {
	return Marks{Counted: []Mark{inTenant(template.GetMetadata().GetTenant())}}
}
