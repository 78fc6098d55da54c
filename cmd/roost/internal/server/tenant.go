package server

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// ensureTenant returns once a tenant is READY, or its operation
// has failed. One that failed in an earlier run is made anew.
func (s *server) ensureTenant(ctx context.Context, name string) error {
	system := s.writer.As("system").InEpoch(s.store.Head().Epoch)
	for first := true; ; first = false {
		position := s.store.Head().Position
		var (
			tenant    *v1.Tenant
			operation *v1.Operation
		)
		err := s.store.Read(func(state views.State) {
			tenant = state.Tenant(name)
			operation = state.Operation(tenant.GetStatus().GetOperation())
		})
		switch status := tenant.GetStatus(); {
		case err != nil || status.GetApplied() != nil && !status.GetDeleting():
			return err
		case status.GetEmptying():
			err = fmt.Errorf("the %s tenant is being deleted; start without the Boskos flags until it is gone", name)
		case tenant == nil:
			err = system.Send(ctx, "", kinds.Tenant, subjects.Create, &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: name}})
		case status.GetState() == v1.Tenant_FAILED && first:
			err = system.Send(ctx, "", kinds.Tenant, subjects.Delete, &v1.DeleteTenantRequest{Name: name})
		case status.GetState() == v1.Tenant_FAILED:
			err = fmt.Errorf("provision the %s tenant: %s", name, status.GetMessage())
		case operation.GetStatus().GetMessage() != "":
			s.logger.Warn("waiting for the "+name+" tenant", zap.String("error", operation.GetStatus().GetMessage()))
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.store.Passed(position):
		}
	}
}
