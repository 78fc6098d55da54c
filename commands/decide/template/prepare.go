package template

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// A preparation pins a template's image. If the template asks for a golden snapshot, it then starts and
// suspends an actor that has its operation's name. That actor's snapshot is the golden one.

const preparationTimeout = 10 * time.Minute

func startPreparation(state views.State, stamp decision.Stamp, outcome decision.Outcome, spec *v1.TemplateSpec) decision.Outcome {
	ref := stamp.Ref
	name := names.Generate("prepare-"+strings.ReplaceAll(ref.Name, ".", "-"), stamp.Seed.String())
	allowed := preparationTimeout + spec.GetStartTimeout().AsDuration() + spec.GetSnapshots().GetWarmUp().AsDuration()
	operation := rules.StartOperation(state, kinds.Operation.Ref("", name), &v1.OperationSpec{
		Action:    v1.OperationSpec_PREPARE_TEMPLATE,
		Tenant:    ref.Tenant,
		TenantUid: state.Tenant(ref.Tenant).GetMetadata().GetUid(),
		Template:  ref.Name,
		Deadline:  timestamppb.New(stamp.Time.Add(allowed)),
	})
	return outcome.And(ref, &v1.TemplatePreparationStarted{Operation: name}).Then(operation)
}

func prepare(state views.State, stamp decision.Stamp, _ *v1.PrepareTemplateRequest) (decision.Outcome, error) {
	switch template := state.Template(stamp.Ref.Tenant, stamp.Ref.Name); {
	case template == nil:
		return decision.Outcome{}, stamp.Ref.NotFound()
	case !template.GetSpec().GetExecutable().MaySandbox():
		return decision.Outcome{}, apierr.Precondition("%s has no sandbox, so there is nothing to prepare", stamp.Ref)
	case template.GetStatus().GetState() == v1.Template_PREPARING:
		return decision.Outcome{}, nil
	default:
		if err := rules.RequireReady(stamp.Ref.Tenant, state.Tenant(stamp.Ref.Tenant)); err != nil {
			return decision.Outcome{}, err
		}
		return startPreparation(state, stamp, decision.Outcome{}, template.GetSpec()), nil
	}
}

func prepared(object kinds.Object, deleted bool) decision.Progress {
	template, _ := object.(*v1.Template)
	switch ref, status := kinds.RefOf(template), template.GetStatus(); {
	case deleted:
		return decision.Progress{Done: true, Err: apierr.New(v1.Error_ABORTED, "%s was deleted", ref)}
	case status.GetState() == v1.Template_FAILED:
		return decision.Progress{Done: true, Err: apierr.Precondition("%s FAILED: %s", ref, status.GetMessage())}
	default:
		return decision.Progress{Done: status.GetState() == v1.Template_READY}
	}
}

// preparation is what one step of a template's preparation works with.
type preparation struct {
	decision.Stamp
	state     views.State
	template  *v1.Template
	operation *v1.Operation
	// actor is nil between attempts.
	actor *v1.Actor
}

func preparationOf(state views.State, stamp decision.Stamp, template *v1.Template) preparation {
	name := template.GetStatus().GetOperation()
	p := preparation{Stamp: stamp, state: state, template: template, operation: state.Operation(name)}
	if found := state.Actor(stamp.Ref.Tenant, name); found.GetStatus().GetGolden() {
		p.actor = found
	}
	return p
}

// reconcile takes the next step of a preparation, if one is due.
func reconcile(state views.State, stamp decision.Stamp, request *v1.ReconcileTemplateRequest) (decision.Outcome, error) {
	template := state.Template(stamp.Ref.Tenant, stamp.Ref.Name)
	if status := template.GetStatus(); status.GetState() != v1.Template_PREPARING || status.GetOperation() != request.GetOperation() {
		return decision.Outcome{}, nil
	}
	p := preparationOf(state, stamp, template)
	switch reason := whyNoGolden(template.GetSpec(), state.Tenant(stamp.Ref.Tenant)); {
	case template.Unpinned() && request.GetImageDigest() != "":
		return p.Record(&v1.TemplateImagePinned{Digest: request.GetImageDigest()}), nil
	case template.Unpinned():
		return p.fail(request.GetFailure(), request.GetPermanent()), nil
	case !template.GetSpec().GetSnapshots().GetGolden():
		return p.finish(decision.Outcome{}, "", ""), nil
	case reason != "":
		return p.finish(decision.Outcome{}, "", reason), nil
	case p.actor == nil:
		return p.startActor(), nil
	default:
		return p.advanceActor(), nil
	}
}

// whyNoGolden says why the template's actors cannot all start from one image of memory. It is empty if they can.
func whyNoGolden(spec *v1.TemplateSpec, tenant *v1.Tenant) string {
	if rules.GetsSecrets(spec.GetExecutable(), tenant) {
		return "its program gets secrets or connection settings, which no golden snapshot may hold"
	}
	return spec.WhyStartsDiffer()
}

func (p preparation) startActor() decision.Outcome {
	if p.Time.Before(p.operation.GetStatus().GetRetryTime().AsTime()) {
		return decision.Outcome{}
	}
	ref, spec := kinds.Actor.Ref(p.Ref.Tenant, p.operation.GetMetadata().GetName()), &v1.ActorSpec{Template: p.Ref.Name}
	if p.state.Actor(ref.Tenant, ref.Name) != nil {
		return p.fail(ref.String()+" is in the way", true)
	}
	result := placement.Find(p.state, &v1.Actor{Metadata: &v1.Metadata{Tenant: ref.Tenant}, Spec: spec}, false)
	if result.Eligible == 0 || result.Final {
		return p.fail(result.Refusal, false)
	}
	wake := &v1.ActorResumeRequested{SlotDeadline: p.operation.GetSpec().GetDeadline(), Boot: true}
	return decision.Outcome{}.And(ref, &v1.ActorCreated{Spec: spec, Golden: true}, wake)
}

func (p preparation) advanceActor() decision.Outcome {
	status := p.actor.GetStatus()
	warm := status.GetStartTime().AsTime().Add(p.template.GetSpec().GetSnapshots().GetWarmUp().AsDuration())
	switch state := status.GetState(); {
	case status.GetFailure() != v1.Error_CODE_UNSPECIFIED:
		return p.fail(status.GetMessage(), status.GetCrashCause().OwnFault())
	case state == v1.Actor_SUSPENDED && status.GetGoal() == v1.Actor_SUSPENDED:
		return p.takeSnapshot()
	case p.overdue():
		return p.fail("the golden snapshot was not made in time: its actor is "+state.String(), true)
	case state == v1.Actor_PAUSED || state == v1.Actor_RUNNING && !p.Time.Before(warm):
		return actor.Suspend(p.state, p.Stamp, p.actor)
	}
	return decision.Outcome{}
}

func (p preparation) takeSnapshot() decision.Outcome {
	kept := p.actor.GetStatus().GetSnapshots()
	if len(kept) != 1 {
		return p.fail("the actor for the golden snapshot was interrupted", false)
	}
	if p.state.Snapshot(p.Ref.Tenant, kept[0]).GetSpec().GetContent().GetScope() != v1.SnapshotSpec_FULL {
		return p.finish(p.withoutActor(), "", "the program ran by a fallback")
	}
	// The actor is deleted by its bare events, since an ordinary delete would expire the snapshot.
	requested := &v1.ActorDeleteRequested{Attempt: p.actor.GetStatus().GetAttempt() + 1}
	gone := decision.Outcome{}.And(kinds.RefOf(p.actor), requested, &v1.ActorDeleted{})
	return p.finish(gone, kept[0], "")
}

func (p preparation) finish(outcome decision.Outcome, golden, whyNone string) decision.Outcome {
	done := &v1.TemplatePrepared{GoldenSnapshot: golden}
	if whyNone != "" {
		done.Message = "it has no golden snapshot, since " + whyNone
	}
	outcome = outcome.And(p.Ref, done).And(kinds.RefOf(p.operation), &v1.OperationSucceeded{Handle: golden})
	return releaseGolden(p.state, outcome, p.template)
}

// fail ends the attempt. It also ends the preparation if the cause is permanent or the deadline has passed.
func (p preparation) fail(cause string, permanent bool) decision.Outcome {
	outcome, operation := p.withoutActor(), kinds.RefOf(p.operation)
	cause = cmp.Or(cause, "no cause was given")
	if permanent || p.overdue() {
		return outcome.And(p.Ref, &v1.TemplatePreparationFailed{Message: cause}).And(operation, &v1.OperationFailed{Message: cause})
	}
	if cause != p.template.GetStatus().GetMessage() {
		outcome = outcome.And(p.Ref, &v1.TemplatePreparationDelayed{Message: cause})
	}
	return outcome.And(operation, rules.Retry(p.operation, p.Time, cause))
}

func (p preparation) overdue() bool {
	return !p.Time.Before(p.operation.GetSpec().GetDeadline().AsTime())
}

func (p preparation) withoutActor() decision.Outcome {
	if p.actor == nil {
		return decision.Outcome{}
	}
	return actor.ForceDelete(p.state, p.Stamp, p.actor)
}
