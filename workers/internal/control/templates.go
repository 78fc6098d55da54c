package control

import (
	"context"
	"errors"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/internal/image"
	"github.com/roost/roost/workers/internal/report"
)

// RunTemplates pins the images of templates, and asks for each further step of their
// preparation when it may be due, until ctx ends.
func (e Env) RunTemplates(ctx context.Context, sources image.Sources) error {
	preparing := inState(kinds.Template, v1.Template_PREPARING.String())
	return e.drive(ctx, scope{atStart: preparing.atStart, concerns: func(event projections.Applied) (kinds.Ref, bool) {
		switch object := event.Object.(type) {
		case *v1.Actor:
			return kinds.Template.Ref(event.Ref.Tenant, object.GetSpec().GetTemplate()), object.GetStatus().GetGolden()
		case *v1.Operation:
			return kinds.Template.Ref(object.GetSpec().GetTenant(), object.GetSpec().GetTemplate()), object.GetSpec().GetTemplate() != ""
		default:
			return preparing.concerns(event)
		}
	}}, func(ctx context.Context, ref kinds.Ref) (time.Time, error) { return e.prepare(ctx, sources, ref) })
}

func (e Env) prepare(ctx context.Context, sources image.Sources, ref kinds.Ref) (time.Time, error) {
	var (
		template  *v1.Template
		operation *v1.Operation
		actor     *v1.Actor
	)
	err := e.Store.Read(func(s views.State) {
		if template = s.Template(ref.Tenant, ref.Name); template.GetStatus().GetState() == v1.Template_PREPARING {
			name := template.GetStatus().GetOperation()
			operation, actor = s.Operation(name), s.Actor(ref.Tenant, name)
		}
	})
	if err != nil || operation == nil {
		return time.Time{}, err
	}
	now := time.Now()
	if due := operation.GetStatus().GetRetryTime().AsTime(); now.Before(due) {
		return due, nil
	}
	request := &v1.ReconcileTemplateRequest{Name: ref.Name, Operation: operation.GetMetadata().GetName()}
	if template.Unpinned() {
		inTime, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		if request.ImageDigest, err = sources.Resolve(inTime, template.GetSpec().GetExecutable().GetSandbox().GetImage()); err != nil {
			request.Failure, request.Permanent = report.Cause(err.Error()), !errors.Is(err, image.ErrUnavailable)
		}
		if ctx.Err() != nil {
			return time.Time{}, ctx.Err() // a shutdown is not the operation's failure
		}
	}
	again := nextPreparationLook(now, operation.GetSpec().GetDeadline().AsTime(), actor, template.GetSpec().GetSnapshots().GetWarmUp().AsDuration())
	return again, e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Reconcile, request)
}

// nextPreparationLook is when to ask again if no event comes. A step that is due now is asked for
// again soon: the writer decides by the time at which its batch opened, and may find it not yet due.
func nextPreparationLook(now, deadline time.Time, actor *v1.Actor, warmUp time.Duration) time.Time {
	if actor != nil && actor.GetStatus().GetState() != v1.Actor_RUNNING {
		return deadline
	}
	look := now.Add(firstDelay)
	if warm := actor.GetStatus().GetStartTime().AsTime().Add(warmUp); now.Before(warm) {
		look = warm
	}
	if deadline.Before(look) {
		return deadline
	}
	return look
}
