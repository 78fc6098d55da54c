package access

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// A tenant that is not trusted may bring only sandboxed programs that name nothing of a worker.
// What the admin has set up for it, it may wake, call, lease, stop and delete, but if that runs
// outside a sandbox it may not make more of it, change it, or type into it.

func (c Caller) refuseUnlessTrusted(state views.State, reason string) error {
	if reason == "" || state.Tenant(c.Tenant()).GetSpec().GetTrusted() {
		return nil
	}
	return apierr.New(v1.Error_PERMISSION_DENIED, "%s is not trusted, so its tokens cannot %s", kinds.Tenant.Ref("", c.Tenant()), reason)
}

func (c Caller) checkTrust(state views.State, ref kinds.Ref, verb subjects.Verb, request proto.Message) error {
	reason := workerAccessIn(request.ProtoReflect())
	if reason == "" && slices.ContainsFunc(startedBy(state, ref, verb, request), outsideSandbox) {
		reason = sandboxes.Outside
	}
	if reason == "" && slices.ContainsFunc(c.reprogrammed(state, ref, request), accessesWorker) {
		reason = "change the template or env of a program that runs outside a sandbox, or that has paths or networks of its worker"
	}
	return c.refuseUnlessTrusted(state, reason)
}

func (c Caller) checkTerminal(state views.State, ref kinds.Ref) error {
	if slices.ContainsFunc(programsOf(state, ref), outsideSandbox) {
		return c.refuseUnlessTrusted(state, "type into a program outside a sandbox")
	}
	return nil
}

// checkEntry lets a caller into a sandbox, whoever has set it up. A command there has the program's
// user, environment, read-only mounts and network, and a copy stays in the data directory.
func (c Caller) checkEntry(state views.State, ref kinds.Ref) error {
	switch programs := programsOf(state, ref); {
	case slices.ContainsFunc(programs, outsideSandbox):
		return c.refuseUnlessTrusted(state, "look inside a program that runs outside a sandbox")
	case slices.ContainsFunc(programs, hasProbeFiles):
		return c.refuseUnlessTrusted(state, "look inside a sandbox whose health probes have envFiles, which its program is not given")
	}
	return nil
}

func hasProbeFiles(spec *v1.ExecutableSpec) bool {
	return slices.ContainsFunc(spec.GetHealthProbes(), func(probe *v1.HealthProbe) bool {
		return len(probe.GetExecutableProbe().GetExecutableTemplate().GetEnvFiles()) > 0
	})
}

// Distrusted reports whether the rules for tenants that are not trusted bind the caller.
func (c Caller) Distrusted(state views.State) bool {
	return !c.admin && !state.Tenant(c.Tenant()).GetSpec().GetTrusted()
}

func accessesWorker(spec *v1.ExecutableSpec) bool { return spec != nil && sandboxes.Reach(spec) != "" }

func outsideSandbox(spec *v1.ExecutableSpec) bool { return spec != nil && !spec.NeedsSandbox() }

// workerAccessIn says how a request would reach outside a sandbox, or returns "".
// It looks at every part of the request, so that it also holds for kinds that are added later.
func workerAccessIn(message protoreflect.Message) (reason string) {
	if spec, ok := message.Interface().(*v1.ExecutableSpec); ok {
		return sandboxes.Reach(spec)
	}
	annotated, ok := message.Interface().(interface{ GetAnnotations() map[string]string })
	if ok && annotated.GetAnnotations()[v1.PortsAnnotation] != "" {
		return "declare ports by the annotation " + v1.PortsAnnotation
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool {
				reason = workerAccessIn(entry.Message())
				return reason == ""
			})
		case field.IsList():
			for i := 0; i < value.List().Len() && reason == ""; i++ {
				reason = workerAccessIn(value.List().Get(i).Message())
			}
		default:
			reason = workerAccessIn(value.Message())
		}
		return reason == ""
	})
	return reason
}

// startedBy returns the stored programs that a command would make more of, or change.
func startedBy(state views.State, ref kinds.Ref, verb subjects.Verb, request proto.Message) []*v1.ExecutableSpec {
	switch r := request.(type) {
	case *v1.CreateActorRequest:
		template := kinds.Template.Ref(r.GetSpec().TemplateIn(ref.Tenant))
		if template.Tenant != ref.Tenant && state.Template(template.Tenant, template.Name).GetSpec().GetScope() != v1.Visibility_PUBLISHED {
			return nil // the decision refuses it, without telling what the template runs
		}
		return programsOf(state, template)
	case *v1.ForkActorRequest:
		return append(programsOf(state, kinds.Actor.Ref(ref.Tenant, r.GetFrom())), forkedFrom(state, ref.Tenant, r)...)
	case *v1.CreateTagRequest:
		return programsOf(state, kinds.Snapshot.Ref(ref.Tenant, r.GetSpec().GetSnapshot())) // a pool clones whatever its tag names
	case *v1.CreateItemRequest:
		return programsOf(state, kinds.Pool.Ref(ref.Tenant, r.GetSpec().GetPool()))
	case interface{ GetSpec() *v1.PoolSpec }:
		return append(clonedBy(state, ref.Tenant, r.GetSpec()), programsOf(state, ref)...)
	}
	if verb == subjects.Update || verb == subjects.Scale || verb == subjects.Prepare {
		return programsOf(state, ref)
	}
	return nil
}

// programsOf returns the programs that an object runs or would start. Some may be nil.
func programsOf(state views.State, ref kinds.Ref) []*v1.ExecutableSpec {
	if ref.Name == "" {
		return nil
	}
	switch object := state.Get(ref).(type) {
	case *v1.Template:
		return []*v1.ExecutableSpec{object.GetSpec().GetExecutable()}
	case *v1.Executable:
		if launched := object.GetStatus().GetExecutionType(); launched != v1.ExecutableSpec_EXECUTION_TYPE_UNSPECIFIED {
			return []*v1.ExecutableSpec{{ExecutionType: launched}} // its spec may have changed since
		}
		return []*v1.ExecutableSpec{object.GetSpec()}
	case *v1.ReplicaSet:
		return []*v1.ExecutableSpec{object.GetSpec().GetTemplate().GetSpec()}
	case *v1.Actor:
		return append(programsOf(state, kinds.Template.Ref(object.GetSpec().TemplateIn(ref.Tenant))),
			state.TemplateOf(object).GetSpec().GetExecutable(),
			state.Template(v1.SplitTemplate(ref.Tenant, object.DataTemplate())).GetSpec().GetExecutable())
	case *v1.Snapshot:
		return programsOf(state, kinds.Template.Ref((&v1.ActorSpec{Template: object.GetSpec().GetTemplate()}).TemplateIn(ref.Tenant)))
	case *v1.Tag:
		return programsOf(state, kinds.Snapshot.Ref(ref.Tenant, object.GetSpec().GetSnapshot()))
	case *v1.Pool:
		spec := object.GetSpec()
		return append(clonedBy(state, ref.Tenant, spec),
			spec.GetJanitor().GetExecutable(), spec.GetBuilder().GetExecutable(), spec.GetCleaner().GetExecutable())
	}
	return nil
}

// clonedBy returns the program of a pool's actors. It counts another tenant's tag as
// outside a sandbox, since that tag can be made to name anything later.
func clonedBy(state views.State, tenant string, pool *v1.PoolSpec) []*v1.ExecutableSpec {
	tag := pool.GetActors().GetTag()
	if cmp.Or(tag.GetTenant(), tenant) != tenant {
		return []*v1.ExecutableSpec{{}}
	}
	return programsOf(state, kinds.Tag.Ref(tenant, tag.GetName()))
}
