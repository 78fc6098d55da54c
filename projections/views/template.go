package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Templates is the fold of templates.
func Templates() Fold { return foldOf(newTemplate, updateTemplate, templateKeys) }

// Template reads one template.
func (s State) Template(tenant, name string) *v1.Template {
	return get[*v1.Template](s, kinds.Template.Ref(tenant, name))
}

// TemplateOf reads the template of an actor's program. After an update of the spec, that stays the old one for as long as
// the old program or its unsaved data exists.
func (s State) TemplateOf(actor *v1.Actor) *v1.Template {
	return s.Template(v1.SplitTemplate(actor.GetMetadata().GetTenant(), actor.CurrentTemplate()))
}

// TemplateOfSnapshot reads the template with which a snapshot was taken. It is nil if that has been deleted, even if another
// has its name.
func (s State) TemplateOfSnapshot(snapshot *v1.Snapshot) *v1.Template {
	template := s.Template(v1.SplitTemplate(snapshot.GetMetadata().GetTenant(), snapshot.GetSpec().GetTemplate()))
	if template.GetMetadata().GetUid() != snapshot.GetSpec().GetTemplateUid() {
		return nil
	}
	return template
}

func newTemplate(e *v1.TemplateCreated) *v1.Template {
	return &v1.Template{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(), Status: &v1.TemplateStatus{State: v1.Template_READY, Bundle: e.GetBundle()},
	}
}

func updateTemplate(template *v1.Template, event proto.Message) effect {
	s := template.GetStatus()
	switch e := event.(type) {
	case *v1.TemplatePreparationStarted:
		s.State, s.Message, s.Operation = v1.Template_PREPARING, "", e.GetOperation()
	case *v1.TemplateImagePinned:
		s.ImageDigest, s.Message = e.GetDigest(), ""
	case *v1.TemplatePreparationDelayed:
		s.Message = e.GetMessage()
	case *v1.TemplatePrepared:
		s.State, s.Message, s.GoldenSnapshot = v1.Template_READY, e.GetMessage(), e.GetGoldenSnapshot()
	case *v1.TemplatePreparationFailed:
		s.State, s.Message = v1.Template_FAILED, e.GetMessage()
	case *v1.TemplateDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}

func templateKeys(template *v1.Template) Keys {
	tenant := template.GetMetadata().GetTenant()
	var keys Keys
	for _, name := range []string{template.GetStatus().GetGoldenSnapshot(), template.GetStatus().GetBundle()} {
		if name != "" {
			keys.Counted = append(keys.Counted, usesSnapshot(tenant, name))
		}
	}
	return keys
}
