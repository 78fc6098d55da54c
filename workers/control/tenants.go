package control

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/provision"
)

// Tenants is what the controllers of tenants work with.
type Tenants struct {
	Env
	// Provisioners has the local one too.
	Provisioners map[string]provision.Provisioner
	// CallTimeout bounds one call to a provisioner, and MaxPollInterval the wait between two polls.
	CallTimeout, MaxPollInterval time.Duration
}

// passSpacing is how long workers get to act between two passes of a tenant's pause or cascading delete.
const passSpacing = 50 * time.Millisecond

// RunOperations carries out the operations on tenants, until ctx ends. It goes by tenant, so
// the last call of a cancelled operation has returned before the next one's first.
func (t Tenants) RunOperations(ctx context.Context) error {
	return t.reconcileEach(ctx, scope{
		objectFor: func(event projections.Applied) (kinds.Ref, bool) {
			operation, _ := event.Object.(*v1.Operation)
			return kinds.Tenant.Ref("", operation.GetSpec().GetTenant()), operation.GetStatus().GetState() == v1.Operation_RUNNING
		},
		atStart: func(s views.State) (refs []kinds.Ref) {
			for _, ref := range s.Indexed(kinds.Operation, views.InState(v1.Operation_RUNNING.String())) {
				refs = append(refs, kinds.Tenant.Ref("", s.Operation(ref.Name).GetSpec().GetTenant()))
			}
			return refs
		},
	}, t.advance)
}

func (t Tenants) advance(ctx context.Context, ref kinds.Ref) (time.Time, error) {
	var (
		current   *v1.Tenant
		operation *v1.Operation
	)
	err := t.Store.Read(func(s views.State) {
		current = s.Tenant(ref.Name)
		operation = s.Operation(current.GetStatus().GetOperation())
	})
	switch status := current.GetStatus(); {
	case err != nil || operation.GetStatus().GetState() != v1.Operation_RUNNING:
		return time.Time{}, err
	case status.GetState() == v1.Tenant_PENDING:
		return operation.GetSpec().GetDeadline().AsTime(), t.reconcileTenant(ctx, ref)
	case status.GetEmptying():
		err := t.reconcileTenant(ctx, ref)
		if err == nil {
			err = t.empty(ctx, ref)
		}
		return t.Store.Now().Add(passSpacing), err
	default:
		return t.operate(ctx, current, operation)
	}
}

func (t Tenants) reconcileTenant(ctx context.Context, ref kinds.Ref) error {
	return unlessGone(t.Sender.Send(ctx, "", kinds.Tenant, subjects.Reconcile, &v1.ReconcileTenantRequest{Name: ref.Name}))
}

// empty deletes up to one page of each kind of the tenant's objects.
func (t Tenants) empty(ctx context.Context, ref kinds.Ref) error {
	for _, kind := range kinds.Contents() {
		page, err := t.Store.List(projections.ListFilter{Kind: kind, Tenant: ref.Name}, projections.Paging{})
		var sends errgroup.Group
		sends.SetLimit(maxSteps)
		for _, wire := range page.Items {
			sends.Go(func() error {
				object := kind.New()
				if err := proto.Unmarshal(wire, object); err != nil {
					return err
				}
				request := &v1.EraseTenantRequest{Name: ref.Name, Kind: string(kind), Object: object.GetMetadata().GetName()}
				return t.Sender.Send(ctx, "", kinds.Tenant, subjects.Erase, request)
			})
		}
		err = errors.Join(err, sends.Wait())
		if apierr.Code(err) == v1.Error_ABORTED {
			return nil // the cascade is over, or was cancelled
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RunHostedTenants reconciles the serverless tenants that wait for a host tenant whenever that changes, until ctx ends.
func (t Tenants) RunHostedTenants(ctx context.Context) error {
	return t.reconcileEach(ctx, scope{
		objectFor: func(event projections.Applied) (kinds.Ref, bool) { return event.Ref, event.Ref.Kind == kinds.Tenant },
		atStart: func(s views.State) (hosts []kinds.Ref) {
			for _, ref := range s.Indexed(kinds.Tenant, views.InState(v1.Tenant_PENDING.String())) {
				hosts = append(hosts, kinds.Tenant.Ref("", s.Tenant(ref.Name).GetStatus().GetWanted().GetHost()))
			}
			return hosts
		},
	}, func(ctx context.Context, host kinds.Ref) (time.Time, error) {
		var hosted []kinds.Ref
		err := t.Store.Read(func(s views.State) { hosted = s.WaitingGuests(host.Name) })
		var sends errgroup.Group
		sends.SetLimit(maxSteps)
		for _, tenant := range hosted {
			sends.Go(func() error { return t.reconcileTenant(ctx, tenant) })
		}
		return time.Time{}, errors.Join(err, sends.Wait())
	})
}

// RunPauses suspends the actors of each tenant that is PAUSING, until ctx ends.
func (t Tenants) RunPauses(ctx context.Context) error {
	tenants := inState(kinds.Tenant, v1.Tenant_PAUSING.String())
	return t.reconcileEach(ctx, tenants, func(ctx context.Context, ref kinds.Ref) (time.Time, error) {
		var pausing bool
		err := t.Store.Read(func(s views.State) { pausing = s.Tenant(ref.Name).GetStatus().GetState() == v1.Tenant_PAUSING })
		if err != nil || !pausing {
			return time.Time{}, err
		}
		return t.Store.Now().Add(passSpacing), t.reconcileTenant(ctx, ref)
	})
}

// RunTenantMeter logs, at every interval, the usage of the tenants for which it has changed, until ctx ends.
func (e Env) RunTenantMeter(ctx context.Context, interval time.Duration) error {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		var tenants []kinds.Ref
		err := e.Store.Read(func(s views.State) { tenants = s.Tenants() })
		if err != nil {
			return err
		}
		var sends errgroup.Group
		sends.SetLimit(maxSteps)
		for _, ref := range tenants {
			sends.Go(func() error {
				return e.Sender.Send(ctx, "", kinds.Tenant, subjects.Meter, &v1.MeterTenantRequest{Name: ref.Name})
			})
		}
		_ = sends.Wait() // the next count has all that this one lacks
	}
}
