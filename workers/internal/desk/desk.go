// Package desk is what the server does for a worker besides taking its reports: it
// briefs it, takes its snapshots in and hands them out. The embedded worker calls it
// directly, and the others through package fleet.
package desk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/snapshots"
)

// Desk is safe for concurrent use.
type Desk struct {
	Store     *projections.Store
	Snapshots snapshots.Dir

	// receiving holds the places that are being written.
	receiving sync.Map
}

// Brief is empty if there is no such actor with that uid.
func (d *Desk) Brief(_ context.Context, actor kinds.Ref, uid string) (*v1.ActorBrief, error) {
	brief, latest := &v1.ActorBrief{}, ""
	err := d.Store.Read(func(s views.State) {
		if found := s.Actor(actor.Tenant, actor.Name); found.GetMetadata().GetUid() == uid {
			if brief.Template, latest = s.TemplateOf(found), found.GetStatus().GetLatestSnapshot(); latest != "" {
				brief.Latest = s.Snapshot(actor.Tenant, latest)
			} else if golden := brief.GetTemplate().GetStatus().GetGoldenSnapshot(); golden != "" {
				brief.Golden = s.Snapshot(brief.GetTemplate().GetMetadata().GetTenant(), golden)
			}
		}
	})
	if err == nil && latest != "" && brief.GetLatest() == nil {
		err = apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", latest)
	}
	return brief, err
}

// Executable returns nil if there is none.
func (d *Desk) Executable(_ context.Context, ref kinds.Ref) (run *v1.Executable, err error) {
	err = d.Store.Read(func(s views.State) { run = s.Executable(ref.Tenant, ref.Name) })
	return run, err
}

// Receive stores the archive of an actor's pending snapshot. It returns ABORTED for
// any attempt but the current one.
func (d *Desk) Receive(actor kinds.Ref, uid string, attempt uint64, scope v1.SnapshotSpec_Scope, write func(io.Writer) error) (*v1.SnapshotContent, error) {
	place, err := d.pendingPlace(actor, uid, attempt)
	if err != nil {
		return nil, err
	}
	if _, busy := d.receiving.LoadOrStore(place, true); busy {
		return nil, apierr.New(v1.Error_UNAVAILABLE, "an earlier upload of snapshot %q has yet to end", place.Name)
	}
	defer d.receiving.Delete(place)
	return d.Snapshots.Store(place, scope, write)
}

func (d *Desk) pendingPlace(ref kinds.Ref, uid string, attempt uint64) (place snapshots.Place, err error) {
	err = d.Store.Read(func(s views.State) {
		actor := s.Actor(ref.Tenant, ref.Name)
		if status := actor.GetStatus(); actor.GetMetadata().GetUid() == uid && status.GetAttempt() == attempt && status.GetState() == v1.Actor_SUSPENDING {
			place = snapshots.Place{Area: s.Tenant(ref.Tenant).GetMetadata().GetUid(), Name: status.GetPendingSnapshot()}
		}
	})
	if err == nil && place.Name == "" {
		err = apierr.New(v1.Error_ABORTED, "%s no longer wants a snapshot of attempt %d", ref, attempt)
	}
	return place, err
}

// Open returns a snapshot's archive. For a copy that is under way, that is its source's.
func (d *Desk) Open(ref kinds.Ref) (*os.File, error) {
	file, err := d.open(ref)
	if apierr.Code(err) == v1.Error_DATA_LOSS {
		return d.open(ref) // the copy may just have ended, and its source gone
	}
	return file, err
}

func (d *Desk) open(ref kinds.Ref) (*os.File, error) {
	var snapshot *v1.Snapshot
	err := d.Store.Read(func(s views.State) {
		for snapshot = s.Snapshot(ref.Tenant, ref.Name); snapshot.GetStatus().GetNeedsSource(); {
			snapshot = s.Snapshot(snapshot.GetSpec().GetSourceTenant(), snapshot.GetSpec().GetSourceName())
		}
	})
	if err != nil || snapshot == nil {
		return nil, cmp.Or(err, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", ref.Name))
	}
	return d.Snapshots.Open(PlaceOf(snapshot))
}

// PlaceOf is where a snapshot's own bytes are.
func PlaceOf(snapshot *v1.Snapshot) snapshots.Place {
	return snapshots.Place{Area: snapshot.GetSpec().GetArea(), Name: snapshot.GetMetadata().GetName()}
}

// Save stores a data directory or a checkpoint on this machine as an actor's pending snapshot.
func (d *Desk) Save(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (*v1.SnapshotContent, error) {
	return d.Receive(kinds.RefOf(actor), actor.GetMetadata().GetUid(), actor.GetStatus().GetAttempt(), scope,
		func(to io.Writer) error { return snapshots.Pack(ctx, to, from) })
}

// Restore fills an empty directory on this machine.
func (d *Desk) Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	file, err := d.Open(kinds.RefOf(snapshot))
	if err != nil {
		return err
	}
	return errors.Join(snapshots.Unpack(ctx, file, snapshot, into), file.Close())
}
