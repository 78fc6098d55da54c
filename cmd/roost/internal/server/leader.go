package server

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/commands/shard"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/waits"
)

const bootstrapRetryDelay = 10 * time.Second

// lead is the leader task of a server: the controllers, the bootstrap, the log's archive and the pools' jobs.
func (s *server) lead(ctx context.Context, term *shard.Term) (err error) {
	if err := s.bindStore(ctx); err != nil {
		return err
	}
	// A shutdown removes this task before it suspends the actors, for which the controllers must still run.
	controllers := s.workers.Lead(term.Confirm)
	term.Defer(controllers.End)

	metrics := &scopedMetrics{Registerer: s.metrics}
	defer metrics.unregisterAll()
	var undo teardown
	defer undo.run(&err)
	if s.members.IsOpen() {
		s.backgroundUntil(ctx, &undo, s.retryBootstrap)
	} else if err := s.bootstrap(ctx, &undo, metrics); err != nil {
		return err
	}
	s.writer.MarkReachable()
	s.backgroundUntil(ctx, &undo, s.archive)
	s.backgroundUntil(ctx, &undo, func(ctx context.Context) error { return controllers.RunPools(ctx, s.settings.Pools.MaxJobs) })
	term.Open()
	<-ctx.Done()
	return nil
}

// bootstrap logs what callers expect to find: the default tenant, and the pools of a Boskos config.
// It goes on following that config until undo runs.
func (s *server) bootstrap(ctx context.Context, undo *teardown, metrics prometheus.Registerer) error {
	if err := s.ensureTenant(ctx, names.DefaultTenant); err != nil {
		return err
	}
	return s.syncPools(ctx, undo, metrics)
}

// retryBootstrap is bootstrap after a failover, until ctx ends. It only logs an error: one that stopped
// this leader would stop each next one too, and so take down a cluster that was serving.
func (s *server) retryBootstrap(ctx context.Context) error {
	for {
		err := s.bootstrapUntilDone(ctx)
		if ctx.Err() == nil {
			s.logger.Error("the default tenant or the Boskos flags cannot be applied; the cluster goes on as it is",
				zap.Duration("retry", bootstrapRetryDelay), zap.Error(err))
		}
		if waits.Sleep(ctx, bootstrapRetryDelay) != nil {
			return nil //nolint:nilerr // the term is over
		}
	}
}

// bootstrapUntilDone returns at once if the bootstrap fails, and otherwise when ctx ends.
func (s *server) bootstrapUntilDone(ctx context.Context) (err error) {
	metrics := &scopedMetrics{Registerer: s.metrics}
	defer metrics.unregisterAll()
	var undo teardown
	defer undo.run(&err)
	if err := s.bootstrap(ctx, &undo, metrics); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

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
