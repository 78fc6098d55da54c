package server

import (
	"context"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
)

// openSharedKeys returns a cluster's keys. It moves there those that a restore has left in a directory.
func openSharedKeys(ctx context.Context, dir string, config keys.StreamConfig) (*keys.Ring, error) {
	shared, err := keys.OpenStream(ctx, config)
	if err != nil {
		return nil, err
	}
	return keys.NewRing(shared), keys.Move(keys.Folder(dir), shared)
}

// seal encrypts a secret under its tenant's key. It returns nil for a tenant that does not exist.
func (s *server) seal(secret kinds.Ref, value string) (*v1.SealedValue, error) {
	// The tenant may just have been made through another server.
	if err := s.store.Current(context.Background()); err != nil {
		return nil, err
	}
	var uid string
	err := s.store.Read(func(state views.State) { uid = state.Tenant(secret.Tenant).GetMetadata().GetUid() })
	if err != nil || uid == "" {
		return nil, err
	}
	return s.keys.Seal(uid, secret.Name, value)
}
