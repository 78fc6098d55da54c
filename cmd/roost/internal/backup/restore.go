package backup

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/events"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Restorer makes a new log of a backup. All its commits go into the snapshot store as archive.
type Restorer struct {
	// LogID is the new log's.
	LogID string
	Store blob.Store
	// Views must be empty. They end up at the new log's head.
	Views *projections.Store
	// Includes reports whether a commit is restored. It must be true up to some commit, and false from there on.
	Includes func(events.Sealed) bool
	// ImportKey stores one tenant's key.
	ImportKey func(owner string, key []byte) error

	// present has the tenant prefixes that are made, and the folders that have a snapshot's manifest.
	present map[string]bool
}

// PrepareStore marks an empty store as being restored into. It first clears what an unfinished restore has left there.
func (r *Restorer) PrepareStore(ctx context.Context) error {
	owner, err := events.ReadOwner(ctx, r.Store)
	if err != nil {
		return err
	}
	err = r.Store.Walk(ctx, "", func(info blob.Info) error {
		switch {
		case info.Key == events.OwnerKey && owner.Restoring, strings.HasPrefix(info.Key, blob.ProbeFolder+"/"):
			return nil
		case owner.Restoring:
			return r.Store.Remove(ctx, info.Key)
		}
		return fmt.Errorf("the snapshot store %s is not empty, and a restore replaces nothing; "+
			"name a new directory or prefix with --snapshot-store", r.Store)
	})
	if err != nil {
		return err
	}
	return events.Owner{LogID: r.LogID, Restoring: true}.Write(ctx, r.Store)
}

// Run restores a backup that was taken at the given time, and has been checked, into a prepared store.
// No server starts on that store until the caller has written its events.Owner.
func (r *Restorer) Run(ctx context.Context, file io.Reader, taken time.Time) (*v1.RestoreReport, error) {
	r.present = map[string]bool{}
	archive := events.Segmenter{Emit: func(key string, content []byte) error { return blob.Write(ctx, r.Store, key, content) }}
	add := func(commit events.Sealed) error {
		if err := r.Views.Apply(commit); err != nil {
			return err
		}
		return archive.Add(commit)
	}
	var saves *Saves
	_, err := Read(ctx, file, Visitor{
		Saves: func(read *Saves) { saves = read },
		Commit: func(commit events.Sealed) error {
			if !r.Includes(commit) {
				saves = nil // they describe the backup's end only
				return nil
			}
			return add(commit)
		},
		Object: func(key string, content io.Reader) error { return r.put(ctx, key, content) },
		Key:    r.ImportKey,
	})
	if err != nil {
		return nil, err
	}
	last, now := r.Views.Head(), time.Now()
	if now.Before(taken) {
		now = taken
	}
	first, err := last.Restored(r.LogID, now)
	if err == nil {
		err = add(first)
	}
	var lost Unsaved
	if err == nil {
		lost, err = r.detachWorkers(saves, last.Time, add)
	}
	if err == nil {
		err = archive.Flush()
	}
	if err != nil {
		return nil, err
	}
	restored := &v1.RestoreReport{LogId: r.LogID, Position: last.Position, Time: timestamppb.New(last.Time), Floor: first.GetFloor()}
	restored.UnsavedActors, restored.UnsavedActorCount = lost.Report()
	var prefixes []string
	err = r.Views.Read(func(s views.State) { restored.MissingSnapshots, prefixes = r.missing(s), tenantPrefixes(s) })
	for i := 0; i < len(prefixes) && err == nil; i++ {
		err = r.Store.MakeFolder(ctx, prefixes[i])
	}
	return restored, err
}

func (r *Restorer) put(ctx context.Context, key string, content io.Reader) error {
	if prefix, _, nested := strings.Cut(key, "/"); nested && !r.present[prefix] {
		if err := r.Store.MakeFolder(ctx, prefix); err != nil {
			return err
		}
		r.present[prefix] = true
	}
	if path.Ext(key) == ".json" {
		r.present[path.Dir(key)] = true
	}
	return r.Store.Put(ctx, key, func(to io.Writer) error {
		_, err := io.Copy(to, content)
		return err
	})
}

// missing lists the snapshots that the restored log names and the backup lacks.
func (r *Restorer) missing(s views.State) (missing []*v1.RestoreReport_MissingSnapshot) {
	for _, ref := range s.Indexed(kinds.Snapshot, views.InState(v1.Snapshot_READY.String())) {
		spec := s.Snapshot(ref.Tenant, ref.Name).GetSpec()
		if r.present[spec.GetArea()+"/"+ref.Name] {
			continue
		}
		gone := &v1.RestoreReport_MissingSnapshot{Tenant: ref.Tenant, Name: ref.Name}
		if s.Actor(ref.Tenant, spec.GetActor()).GetStatus().GetLatestSnapshot() == ref.Name {
			gone.Actor = spec.GetActor()
		}
		missing = append(missing, gone)
	}
	return missing
}

func tenantPrefixes(s views.State) (prefixes []string) {
	for _, ref := range s.Tenants() {
		prefixes = append(prefixes, s.Tenant(ref.Name).GetMetadata().GetUid())
	}
	return prefixes
}

// maxRestoreEvents bounds one of the commits that a restore adds.
const maxRestoreEvents = 500

// detachWorkers begins the new log with the events of DetachWorkers. That log has no writer yet,
// and no server starts on it until the restore has finished, so none sees the state before them.
func (r *Restorer) detachWorkers(saves *Saves, end time.Time, add func(events.Sealed) error) (lost Unsaved, _ error) {
	var facts []decision.Fact
	if err := r.Views.Read(func(s views.State) { facts, lost = DetachWorkers(s, saves, end) }); err != nil {
		return lost, err
	}
	for chunk := range slices.Chunk(facts, maxRestoreEvents) {
		commit, err := r.seal(chunk)
		if err == nil {
			err = add(commit)
		}
		if err != nil {
			return lost, err
		}
	}
	return lost, nil
}

// seal makes the next commit of facts that each happen to a different object, which exists.
func (r *Restorer) seal(facts []decision.Fact) (events.Sealed, error) {
	head := r.Views.Head()
	commit := &v1.Commit{LogId: head.LogID, Epoch: head.Epoch, Time: timestamppb.New(head.Time)}
	for _, fact := range facts {
		payload, err := codec.Marshal(fact.Event)
		if err != nil {
			return events.Sealed{}, err
		}
		var metadata *v1.Metadata
		if err := r.Views.Read(func(s views.State) { metadata = s.Get(fact.Ref).GetMetadata() }); err != nil {
			return events.Sealed{}, err
		}
		eventType := kinds.TypeOf(fact.Event)
		commit.Events = append(commit.Events, &v1.Event{
			Type: string(eventType), SchemaVersion: kinds.Events()[eventType].Version, Payload: payload,
			Tenant: fact.Ref.Tenant, Kind: string(fact.Ref.Kind), Name: fact.Ref.Name,
			Uid: metadata.GetUid(), Version: metadata.GetVersion() + 1,
			Time: commit.GetTime(), Principal: "system",
		})
	}
	return events.Seal(head, commit)
}
