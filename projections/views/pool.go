package views

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Pools is the fold of pools.
func Pools() Fold {
	fold := foldOf(newPool, updatePool, poolKeys)
	fold.Complete = func(s State, object kinds.Object) {
		if pool, ok := object.(*v1.Pool); ok {
			ref := kinds.RefOf(pool)
			pool.Status.Phases, pool.Status.Leased = s.Phases(ref), uint32(s.CountItems(ref, LeasedItems))
		}
	}
	return fold
}

// Pool reads one pool.
func (s State) Pool(tenant, name string) *v1.Pool {
	return get[*v1.Pool](s, kinds.Pool.Ref(tenant, name))
}

// PoolsOf returns a tenant's pools, by name.
func (s State) PoolsOf(tenant string) []*v1.Pool {
	return indexedObjects[*v1.Pool](s, kinds.Pool, inTenant(tenant))
}

// PoolsWithChores returns the pools that may have chores to start.
func (s State) PoolsWithChores() []kinds.Ref { return s.Indexed(kinds.Pool, hasChores) }

const hasChores Key = "tended"

func poolKeys(pool *v1.Pool) Keys {
	keys := Keys{Indexed: []Key{inTenant(pool.GetMetadata().GetTenant())}}
	if pool.GetSpec().Cleans() || pool.GetSpec().GetCleaner().GetExecutable() != nil {
		keys.Indexed = append(keys.Indexed, hasChores)
	}
	return keys
}

func newPool(e *v1.PoolCreated) *v1.Pool {
	return &v1.Pool{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(),
		Status:   &v1.PoolStatus{State: v1.Pool_ACTIVE, Configured: e.GetConfigured(), ImportDigest: e.GetImportDigest()},
	}
}

func updatePool(pool *v1.Pool, event proto.Message) effect {
	s := pool.GetStatus()
	switch e := event.(type) {
	case *v1.PoolUpdated:
		pool.Metadata.Labels, pool.Metadata.Annotations, pool.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
		s.State, s.Configured, s.ImportDigest, s.ConfigError = v1.Pool_ACTIVE, e.GetConfigured(), e.GetImportDigest(), ""
	case *v1.PoolConfigChecked:
		s.ConfigError = e.GetError()
	case *v1.PoolWarned:
		s.Warning = e.GetWarning()
	case *v1.PoolChoreFailed:
		s.LastFailure = e.GetFailure()
	case *v1.PoolDeleteRequested:
		s.State, s.Configured, s.ConfigError = v1.Pool_DELETING, e.GetConfigured(), ""
	case *v1.PoolDeleted:
		return deleted
	default:
		return illegal
	}
	s.Message = cmp.Or(s.GetConfigError(), s.GetWarning())
	return updated
}
