package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// commandPrefix starts the id of each command of a plan, so an object's history tells whether
// one created it. A label could not: a fork inherits its parent's, and a replica its template's.
const commandPrefix = "apply-"

// prune adds a step for each object that an earlier plan created, that the selector
// matches and that no document describes, in the tenants that the documents are in.
func (p *Plan) prune(ctx context.Context) error {
	if p.config.Prune.Empty() {
		return nil
	}
	tenants, err := p.scope()
	if err != nil {
		return err
	}
	prunable := slices.DeleteFunc(kinds.Contents(), func(kind kinds.Kind) bool { return kind.CreateType() == nil })
	for _, kind := range prunable {
		for _, tenant := range tenants {
			if err := p.pruneKind(ctx, tenant, kind); err != nil {
				return err
			}
		}
	}
	// A pool outlasts its delete until its items have gone, and its cleaner needs its secrets for that.
	for _, step := range p.Steps {
		if step.Outcome == Pruned && step.Ref.Kind == kinds.Pool {
			p.keepSecretsOf(step)
		}
	}
	p.dropKept()
	return nil
}

// scope refuses a selector that is not that of these documents: it would take what others describe.
func (p *Plan) scope() (tenants []string, _ error) {
	var faults []error
	for _, step := range p.Steps {
		if step.Ref.Kind.Global() {
			continue
		}
		if !p.config.Prune.Matches(step.Document.Request.GetMetadata().GetLabels()) {
			faults = append(faults, step.Document.Fault("metadata.labels", "do not match %q, as those of every document must for --prune", p.config.Prune))
		}
		if !slices.Contains(tenants, step.Ref.Tenant) && step.Ref.Kind.CheckTenant(step.Ref.Tenant) == nil {
			tenants = append(tenants, step.Ref.Tenant)
		}
	}
	if len(tenants) == 0 {
		faults = append(faults, errors.New("--prune needs a document that is in a tenant; to remove everything, use delete"))
	}
	return tenants, errors.Join(faults...)
}

func (p *Plan) pruneKind(ctx context.Context, tenant string, kind kinds.Kind) error {
	others := 0
	for page, err := range p.client.ListKind(ctx, tenant, kind, &v1.ListRequest{LabelSelector: p.config.Prune.String()}) {
		if err != nil {
			return err
		}
		for _, object := range page.Items {
			ref := kinds.RefOf(object)
			if run, _ := object.(*v1.Executable); p.byRef[ref] != nil || run.GetStatus().GetReplica() != nil {
				continue
			}
			if own, err := p.created(ctx, object); err != nil {
				return err
			} else if !own {
				others++
				continue
			}
			p.byRef[ref] = &Step{Ref: ref, Outcome: Pruned, Existing: object, verb: subjects.Delete, request: deletion(object)}
			p.Steps = append(p.Steps, p.byRef[ref])
		}
	}
	if others > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("not pruned, since apply did not create them: %s in tenant %q", kind.Counted(others), tenant))
	}
	return nil
}

// created reports whether a plan created the object.
func (p *Plan) created(ctx context.Context, object kinds.Object) (bool, error) {
	for page, err := range p.client.History(ctx, kinds.RefOf(object)) {
		if err != nil {
			return false, err
		}
		for _, change := range page.Items {
			if change.GetUid() == object.GetMetadata().GetUid() {
				return strings.HasPrefix(change.GetCommandId(), commandPrefix), nil
			}
		}
	}
	return false, nil
}

// deletion holds for this object, and for no later one of its name. It forces only an actor's, which any request may have woken.
func deletion(object kinds.Object) proto.Message {
	ref := kinds.RefOf(object)
	request := ref.Kind.DeleteRequest(ref.Name, ref.Kind == kinds.Actor).ProtoReflect()
	request.Set(request.Descriptor().Fields().ByName("uid"), protoreflect.ValueOfString(object.GetMetadata().GetUid()))
	return request.Interface()
}

// kept marks a step that is to leave the plan.
const kept Outcome = "spared"

// keepIfNeeded keeps a template that actors still need, and the secrets that it needs. Were that a
// fault, no apply could both move actors to a new template and drop the old one's document.
func (p *Plan) keepIfNeeded(step *Step, why string) {
	step.Outcome, p.Notes = kept, append(p.Notes, "not pruned yet: "+why)
	p.keepSecretsOf(step)
}

func (p *Plan) keepSecretsOf(step *Step) {
	walk("", step.Existing.ProtoReflect(), func(_ string, message protoreflect.Message) {
		variable, _ := message.Interface().(*v1.EnvVar)
		sandbox, _ := message.Interface().(*v1.Sandbox)
		if secret := p.byRef[kinds.Secret.Ref(step.Ref.Tenant, cmp.Or(variable.GetSecret(), sandbox.GetPullSecret()))]; secret != nil && secret.Outcome == Pruned {
			p.keepIfNeeded(secret, fmt.Sprint(secret.Ref, " is named by ", step.Ref))
		}
	})
}

func (p *Plan) dropKept() {
	p.Steps = slices.DeleteFunc(p.Steps, func(step *Step) bool { return step.Outcome == kept })
}

// stillPrunable is asked just before the delete, since a person may have taken long to agree to it.
func (p *Plan) stillPrunable(ctx context.Context, step *Step) (bool, error) {
	now, err := p.lookUp(ctx, step.Ref)
	if err != nil || now == nil {
		return false, err
	}
	if metadata := now.GetMetadata(); metadata.GetUid() != step.Existing.GetMetadata().GetUid() || !p.config.Prune.Matches(metadata.GetLabels()) {
		return false, errors.New("it has been replaced or relabelled meanwhile; apply again")
	}
	return true, nil
}
