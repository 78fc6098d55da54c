package control

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands/decide/application"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// everyTenant stands for the applications of all tenants, as a tenant does for its own.
var everyTenant = kinds.Tenant.Ref("", "")

// RunApplications does the work that is too much for the commit that caused it, until ctx ends. It continues long
// scans of members, and recomputes the health that a change of a tenant, a worker or a template may alter.
func (e Env) RunApplications(ctx context.Context) error {
	return e.reconcileEach(ctx, scope{
		objectFor: applicationsAffected,
		atStart:   func(views.State) []kinds.Ref { return []kinds.Ref{everyTenant} },
	}, e.reconcileApplications)
}

func applicationsAffected(event projections.Applied) (kinds.Ref, bool) {
	if event.LeftDirty {
		return kinds.Tenant.Ref("", event.Ref.Tenant), true
	}
	switch object := event.Object.(type) {
	case *v1.Application:
		return event.Ref, object.GetStatus().GetSurvey() != nil
	case *v1.Tenant:
		return event.Ref, true
	case *v1.Template:
		// Its image decides whether its actors can wake. A template that is new or deleted has no actors.
		return everyTenant, object.GetMetadata().GetVersion() > 1 && !event.Deleted
	default:
		return everyTenant, event.Ref.Kind == kinds.Worker
	}
}

func (e Env) reconcileApplications(ctx context.Context, scope kinds.Ref) (time.Time, error) {
	apps := []kinds.Ref{scope}
	err := e.Store.Read(func(s views.State) {
		if scope == everyTenant {
			apps = inState(kinds.Application, kinds.Application.States()...).atStart(s)
		} else if scope.Kind == kinds.Tenant {
			apps = s.ApplicationsOf(scope.Name)
		}
	})
	if err != nil {
		return time.Time{}, err
	}
	var reconciles errgroup.Group
	reconciles.SetLimit(maxSteps)
	for _, ref := range apps {
		if ctx.Err() == nil {
			reconciles.Go(func() error { return e.reconcileApplication(ctx, ref) })
		}
	}
	return time.Time{}, reconciles.Wait()
}

// reconcileApplication sends a command only if there is something to log.
func (e Env) reconcileApplication(ctx context.Context, ref kinds.Ref) error {
	var due bool
	err := e.Store.Read(func(s views.State) {
		app := s.Application(ref.Tenant, ref.Name)
		due = app != nil && (app.GetStatus().GetSurvey() != nil || s.Evaluator(application.WakeCheck).ChangedStatus(app) != nil)
	})
	if err != nil || !due {
		return err
	}
	return unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Reconcile, &v1.ReconcileApplicationRequest{Name: ref.Name}))
}
