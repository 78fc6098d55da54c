package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// reference is a field that names another object. These are the ones that a command is not
// refused for, or not by their path; the dry run finds the others.
type reference struct {
	path string
	to   kinds.Ref
	// optional is set if the object may well come later, by other hands.
	optional bool
}

func referencesOf(step *Step) (all []reference) {
	tenant := step.Ref.Tenant
	add := func(path string, to kinds.Ref, optional bool) {
		if _, unknown := kinds.Parse(string(to.Kind)); unknown == nil && to.Kind.CheckName(to.Name) == nil {
			all = append(all, reference{path, to, optional})
		}
	}
	add("metadata.tenant", kinds.Tenant.Ref("", tenant), false)
	add("spec.serverlessResources.sharedTenant", kinds.Tenant.Ref("", hostOf(step.Document)), false)
	if template, _ := step.Document.Request.(*v1.CreateTemplateRequest); template.GetSpec().GetScope() == v1.Visibility_PUBLISHED {
		return all // its secrets are looked up in each actor's tenant
	}
	walk("", step.Document.Request.ProtoReflect(), func(path string, message protoreflect.Message) {
		switch part := message.Interface().(type) {
		case *v1.EnvVar:
			add(path+".secret", kinds.Secret.Ref(tenant, part.GetSecret()), false)
		case *v1.Sandbox:
			add(path+".pullSecret", kinds.Secret.Ref(tenant, part.GetPullSecret()), false)
		case *v1.ItemSpec:
			add(path+".pool", kinds.Pool.Ref(tenant, part.GetPool()), false)
		case *v1.PoolActors:
			add(path+".tag", kinds.Tag.Ref(cmp.Or(part.GetTag().GetTenant(), tenant), part.GetTag().GetName()), false)
		case *v1.ApplicationSpec:
			add(path+".core", kinds.Executable.Ref(tenant, part.GetCore()), true)
			add(path+".parent", step.Ref.Kind.Ref(tenant, part.GetParent()), true)
		case *v1.ComponentReference:
			add(path, kinds.Kind(strings.ToLower(part.GetKind())).Ref(tenant, part.GetName()), true)
		}
	})
	return all
}

func walk(path string, message protoreflect.Message, visit func(string, protoreflect.Message)) {
	visit(path, message)
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.Message() == nil || field.IsMap() || !message.Has(field) {
			continue
		}
		inner := codec.FieldPath(path, field.JSONName())
		if !field.IsList() {
			walk(inner, message.Get(field).Message(), visit)
			continue
		}
		for list, j := message.Get(field).List(), 0; j < list.Len(); j++ {
			walk(codec.IndexPath(inner, j), list.Get(j).Message(), visit)
		}
	}
}

// checkReferences finds the documents that need what is neither there nor in the plan, or is to be pruned.
func (p *Plan) checkReferences(ctx context.Context) error {
	missing := map[kinds.Ref]bool{}
	for _, step := range p.Steps {
		if step.Document == nil {
			continue
		}
		for _, r := range referencesOf(step) {
			why, err := p.whyAbsent(ctx, step, r.to, missing)
			switch {
			case err != nil:
				return err
			case why != "" && r.optional:
				p.Notes = append(p.Notes, step.Document.Fault(r.path, "%s %s, so %s will not be READY", r.to, why, step.Ref).Error())
			case why != "":
				step.fault = errors.Join(step.fault, step.Document.Fault(r.path, "%s %s; create it first, or add its document", r.to, why))
			}
		}
	}
	return nil
}

// whyAbsent is empty if the object will be there. It keeps what it has looked up in missing.
func (p *Plan) whyAbsent(ctx context.Context, from *Step, ref kinds.Ref, missing map[kinds.Ref]bool) (string, error) {
	if planned := p.byRef[ref]; planned != nil && planned.Outcome == Pruned {
		return "would be pruned", nil
	} else if planned != nil || from.request == nil {
		return "", nil
	}
	if _, known := missing[ref]; !known {
		object, err := p.lookUp(ctx, ref)
		if err != nil && apierr.Code(err) != v1.Error_PERMISSION_DENIED {
			return "", fmt.Errorf("%s cannot be looked up: %w", ref, err)
		}
		missing[ref] = object == nil && err == nil
	}
	if missing[ref] {
		return "does not exist", nil
	}
	return "", nil
}
