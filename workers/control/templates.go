package control

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/image"
)

const (
	// maxPinsPerTenant keeps a tenant's slow registry from taking all of the controller's steps.
	maxPinsPerTenant = 4
	// pinRetryDelay is how long a template waits if its tenant is at that limit.
	pinRetryDelay = time.Second
	// pinTimeout bounds one call to an image registry.
	pinTimeout = time.Minute
	// preparationRecheck is how soon a step that is due is asked for again.
	preparationRecheck = 100 * time.Millisecond
)

// pinner pins the images of templates: it resolves each reference to a digest.
type pinner struct {
	sources image.Sources
	service *fleet.Service

	mu     sync.Mutex
	active map[string]int // by tenant
}

// begin reports whether the tenant may have one more pin under way. If so, end must follow.
func (p *pinner) begin(tenant string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active[tenant] == maxPinsPerTenant {
		return false
	}
	p.active[tenant]++
	return true
}

func (p *pinner) end(tenant string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active[tenant]--
	if p.active[tenant] == 0 {
		delete(p.active, tenant)
	}
}

// pin puts the digest into the request, or why there is none.
func (p *pinner) pin(ctx context.Context, tenant string, sandbox *v1.Sandbox, request *v1.ReconcileTemplateRequest) error {
	pull, err := p.service.ImagePull(tenant, sandbox)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, pinTimeout)
	defer cancel()
	request.ImageDigest, err = p.sources.Resolve(limited, sandbox.GetImage(), pull)
	if err != nil {
		request.Failure, request.Permanent = report.Cause(err.Error()), !errors.Is(err, image.ErrUnavailable)
	}
	return ctx.Err() // a shutdown is not the operation's failure
}

// RunTemplates pins the images of templates, and asks for each further step of their
// preparation when it may be due, until ctx ends.
func (e Env) RunTemplates(ctx context.Context, sources image.Sources, service *fleet.Service) error {
	pins := &pinner{sources: sources, service: service, active: map[string]int{}}
	preparing := inState(kinds.Template, v1.Template_PREPARING.String())
	return e.reconcileEach(ctx, scope{atStart: preparing.atStart, objectFor: func(event projections.Applied) (kinds.Ref, bool) {
		switch object := event.Object.(type) {
		case *v1.Actor:
			return kinds.Template.Ref(event.Ref.Tenant, object.GetSpec().GetTemplate()), object.GetStatus().GetGolden()
		case *v1.Operation:
			return kinds.Template.Ref(object.GetSpec().GetTenant(), object.GetSpec().GetTemplate()), object.GetSpec().GetTemplate() != ""
		default:
			return preparing.objectFor(event)
		}
	}}, func(ctx context.Context, ref kinds.Ref) (time.Time, error) { return e.prepare(ctx, pins, ref) })
}

func (e Env) prepare(ctx context.Context, pins *pinner, ref kinds.Ref) (time.Time, error) {
	var (
		template  *v1.Template
		operation *v1.Operation
		actor     *v1.Actor
	)
	err := e.Store.Read(func(s views.State) {
		template = s.Template(ref.Tenant, ref.Name)
		if template.GetStatus().GetState() == v1.Template_PREPARING {
			name := template.GetStatus().GetOperation()
			operation, actor = s.Operation(name), s.Actor(ref.Tenant, name)
		}
	})
	if err != nil || operation == nil {
		return time.Time{}, err
	}
	now := e.Store.Now()
	if due := operation.GetStatus().GetRetryTime().AsTime(); now.Before(due) {
		return due, nil
	}
	request := &v1.ReconcileTemplateRequest{Name: ref.Name, Operation: operation.GetMetadata().GetName()}
	if template.Unpinned() {
		if !pins.begin(ref.Tenant) {
			return now.Add(retry.Jitter(pinRetryDelay)), nil
		}
		defer pins.end(ref.Tenant)
		if err := pins.pin(ctx, ref.Tenant, template.GetSpec().GetExecutable().GetSandbox(), request); err != nil {
			return time.Time{}, err
		}
	}
	warmUp := template.GetSpec().GetSnapshots().GetWarmUp().AsDuration()
	again := nextPreparationCheck(now, operation.GetSpec().GetDeadline().AsTime(), actor, warmUp)
	return again, e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Reconcile, request)
}

// nextPreparationCheck is when to ask again if no event comes. A step that is due now is asked for
// again soon: the writer decides by the time at which its batch opened, and may find it not yet due.
func nextPreparationCheck(now, deadline time.Time, actor *v1.Actor, warmUp time.Duration) time.Time {
	if actor != nil && actor.GetStatus().GetState() != v1.Actor_RUNNING {
		return deadline
	}
	check := now.Add(preparationRecheck)
	if warm := actor.GetStatus().GetStartTime().AsTime().Add(warmUp); now.Before(warm) {
		check = warm
	}
	if deadline.Before(check) {
		return deadline
	}
	return check
}
