package fleet

import (
	"context"
	"slices"
	"sync"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
	"github.com/roost/roost/workers/snapshots"
)

// Service is what the server does for workers besides taking their reports: it hands out launch specs and
// resolved secrets, and stores snapshots and logs. The controllers use it too. It is safe for concurrent use.
type Service struct {
	Store     *projections.Store
	Snapshots snapshots.Store
	Keys      *keys.Ring
	// CatchUp returns once the views hold all that any server had logged when it was called. Whoever
	// erases what the log does not name lists first, then calls it, and then reads the views.
	CatchUp func(context.Context) error
	// Settings returns the connection settings for a tenant's programs.
	Settings func(*v1.Tenant) ([]*v1.EnvVar, error)
	// TenantRegistries are those that a tenant without trust may pull from, though they are not public.
	TenantRegistries []string

	// uploading holds the snapshot folders that are being written.
	uploading sync.Map
}

// WorkerService is the service as one worker sees it. It gives out only what that worker's own work needs.
type WorkerService struct {
	*Service
	worker string
}

// For returns the service for a worker.
func (s *Service) For(worker string) WorkerService { return WorkerService{s, worker} }

// Executable returns an executable's state and ports, or nil if there is none.
func (w WorkerService) Executable(_ context.Context, ref kinds.Ref) (peer *v1.Executable, err error) {
	err = w.Store.Read(func(state views.State) {
		if run := state.Executable(ref.Tenant, ref.Name); run != nil {
			peer = &v1.Executable{
				Metadata: &v1.Metadata{Tenant: ref.Tenant, Name: ref.Name, Uid: run.GetMetadata().GetUid()},
				Status:   &v1.ExecutableStatus{State: run.GetStatus().GetState(), Ports: run.GetStatus().GetPorts()},
			}
		}
	})
	return peer, err
}

// Gone returns those of the tenant prefixes whose tenants are deleted, and those of the cache keys that no snapshot has.
func (s *Service) Gone(_ context.Context, asked []string) (gone []string, err error) {
	err = s.Store.Read(func(state views.State) {
		existing := map[string]bool{}
		for _, ref := range state.Tenants() {
			existing[state.Tenant(ref.Name).GetMetadata().GetUid()] = true
		}
		gone = slices.DeleteFunc(slices.Clone(asked), func(key string) bool { return existing[key] || state.HasContent(key) })
	})
	if err != nil {
		return nil, err
	}
	return gone, nil
}
