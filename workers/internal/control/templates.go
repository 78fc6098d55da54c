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
	again := operation.GetSpec().GetDeadline().AsTime()
	if warm := actor.GetStatus().GetStartTime().AsTime().Add(template.GetSpec().GetSnapshots().GetWarmUp().AsDuration()); now.Before(warm) && warm.Before(again) {
		again = warm
	}
	return again, e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Reconcile, request)
}
