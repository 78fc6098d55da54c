// Package desk is what the server does for a worker besides taking its reports: it
// briefs it, takes its snapshots in and hands them out. The embedded worker calls it
// directly, and the others through package fleet.
package desk

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
	"github.com/roost/roost/workers/snapshots"
)

// Desk is safe for concurrent use.
type Desk struct {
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

	// receiving holds the places that are being written.
	receiving sync.Map
}

// Open returns a snapshot's archive. For a copy that is under way, that is its source's.
func (d *Desk) Open(ctx context.Context, ref kinds.Ref) (blob.Object, error) {
	file, err := d.open(ctx, ref)
	if apierr.Code(err) == v1.Error_DATA_LOSS {
		return d.open(ctx, ref) // the copy may just have ended, and its source gone
	}
	return file, err
}

func (d *Desk) open(ctx context.Context, ref kinds.Ref) (blob.Object, error) {
	var snapshot *v1.Snapshot
	err := d.Store.Read(func(s views.State) {
		for snapshot = s.Snapshot(ref.Tenant, ref.Name); snapshot.GetStatus().GetNeedsSource(); {
			snapshot = s.Snapshot(snapshot.GetSpec().GetSourceTenant(), snapshot.GetSpec().GetSourceName())
		}
	})
	if err != nil || snapshot == nil {
		return nil, cmp.Or(err, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", ref.Name))
	}
	return d.Snapshots.Open(ctx, PlaceOf(snapshot), snapshot.GetSpec().GetContent().GetDigest())
}

// PlaceOf is where a snapshot's own bytes are.
func PlaceOf(snapshot *v1.Snapshot) snapshots.Place {
	return snapshots.Place{Area: snapshot.GetSpec().GetArea(), Name: snapshot.GetMetadata().GetName()}
}

// Gone returns those of the areas whose tenants have been deleted.
func (d *Desk) Gone(_ context.Context, areas []string) (gone []string, err error) {
	err = d.Store.Read(func(s views.State) {
		living := map[string]bool{}
		for _, ref := range s.Tenants() {
			living[s.Tenant(ref.Name).GetMetadata().GetUid()] = true
		}
		gone = slices.DeleteFunc(slices.Clone(areas), func(area string) bool { return living[area] || s.HasContent(area) })
	})
	if err != nil {
		return nil, err
	}
	return gone, nil
}

// Confide returns what a program of a tenant is to get. A secret that cannot be had is its fault, and no error.
func (d *Desk) Confide(tenant string, spec *v1.ExecutableSpec) (*v1.Confidences, error) {
	var owner *v1.Tenant
	names, sealed := spec.SecretNames(), map[string]*v1.Secret{}
	err := d.Store.Read(func(s views.State) {
		owner = s.Tenant(tenant)
		for _, name := range names {
			sealed[name] = s.Secret(tenant, name)
		}
	})
	if err != nil {
		return nil, err
	}
	settings, fault := d.Settings(owner)
	confidences := &v1.Confidences{Settings: settings, Secrets: map[string]string{}}
	for _, name := range names {
		if sealed[name] == nil {
			fault = cmp.Or(fault, fmt.Errorf("%s does not exist; create it first", kinds.Secret.Ref(tenant, name)))
		} else if value, err := d.Keys.Open(sealed[name]); apierr.Code(err) == v1.Error_UNAVAILABLE {
			return nil, err
		} else if err != nil {
			fault = cmp.Or(fault, err)
		} else {
			confidences.Secrets[name] = value
		}
	}
	confidences.Fault = apierr.From(fault).GetMessage()
	return confidences, nil
}
