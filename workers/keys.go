package workers

import (
	"context"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
)

// Keys seal the tenants' secrets.
type Keys struct {
	store *projections.Store
	ring  *keys.Ring
}

// NewKeys returns those in a directory, which is made with the first.
func NewKeys(store *projections.Store, dir string) *Keys {
	return &Keys{store, keys.NewRing(keys.Folder(dir))}
}

// OpenSharedKeys returns a cluster's. It moves there what a restore has left in a directory.
func OpenSharedKeys(ctx context.Context, store *projections.Store, dir string, config keys.StreamConfig) (*Keys, error) {
	vault, err := keys.OpenStream(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Keys{store, keys.NewRing(vault)}, keys.Move(keys.Folder(dir), vault)
}

// Seal returns nil for a tenant that does not exist.
func (k *Keys) Seal(secret kinds.Ref, value string) (*v1.SealedValue, error) {
	// The tenant may just have been made through another server.
	if err := k.store.Current(context.Background()); err != nil {
		return nil, err
	}
	var uid string
	if err := k.store.Read(func(s views.State) { uid = s.Tenant(secret.Tenant).GetMetadata().GetUid() }); err != nil || uid == "" {
		return nil, err
	}
	return k.ring.Seal(uid, secret.Name, value)
}
