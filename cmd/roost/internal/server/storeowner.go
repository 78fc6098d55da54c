package server

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// openStore opens the snapshot store. It refuses one that a restore has not finished with, or that is not the one last used.
func openStore(ctx context.Context, settings Settings, logger *zap.Logger) (blob.Store, error) {
	store, err := settings.Store.open(ctx, settings.DataDir, logger)
	if err != nil {
		return nil, err
	}
	last, err := settings.DataDir.Store()
	if err == nil && last.Location != "" && !settings.Store.Shared() && !settings.Store.adopt {
		err = fmt.Errorf("this data directory keeps its snapshots in %s; name that with --snapshot-store", last.Location)
	}
	if err != nil {
		return nil, err
	}
	owner, err := events.ReadOwner(ctx, store)
	if owner.Restoring {
		return nil, fmt.Errorf("a restore into the snapshot store %s has not finished; run it again", store)
	}
	if settings.Store.toleratesOutage(settings.DataDir, err) {
		return store, nil
	}
	if err == nil && settings.Cluster.On() {
		err = checkClusterStore(settings, store, owner)
	}
	return store, err
}

// checkClusterStore refuses another log's store. It must come before NATS starts, which might elect this server.
func checkClusterStore(settings Settings, store blob.Store, owner events.Owner) error {
	switch member, err := settings.DataDir.Membership(); {
	case err != nil || member.LogID == "" || member.LogID == owner.LogID:
		return err
	case owner.LogID != "":
		return foreignStore(store, owner, events.Head{LogID: member.LogID})
	case !settings.Store.adopt:
		return unownedStore(store)
	}
	return nil
}

// bindStore ties the snapshot store to the log, which must have an id, before anything is erased from it.
// Only the first call asks the store, so no later term waits for it.
func (s *server) bindStore(ctx context.Context) error {
	s.binding.Lock()
	defer s.binding.Unlock()
	if s.storeBound {
		return nil
	}
	err := s.takeOwnership(ctx)
	s.storeBound = err == nil
	return err
}

// takeOwnership refuses another log's store, and records this log as the owner of one that has none.
func (s *server) takeOwnership(ctx context.Context) error {
	settings, dir, store, head := s.settings.Store, s.settings.DataDir, s.storage.blobs, s.store.Head()
	owner, err := events.ReadOwner(ctx, store)
	switch {
	case settings.toleratesOutage(dir, err):
		return nil
	case err != nil:
		return err
	case owner.LogID != "" && owner.LogID != head.LogID:
		return foreignStore(store, owner, head)
	case owner.LogID == "" && settings.Shared() && !settings.adopt:
		err = checkUnused(ctx, store, head)
	}
	// The store in the data directory is this log's anyway, and needs no record.
	if err == nil && (owner.Begins > 0 || owner.LogID == "" && settings.Shared()) {
		err = events.Owner{LogID: head.LogID}.Write(ctx, store)
	}
	if err != nil {
		return err
	}
	return dir.RememberStore(settings.address)
}

// checkStore sees that the store still is the log's: a mount may have gone since the start.
func (s *server) checkStore(ctx context.Context) error {
	if !s.settings.Store.Shared() {
		return nil
	}
	switch owner, err := events.ReadOwner(ctx, s.storage.blobs); {
	case err != nil:
		return err
	case owner.LogID == "":
		return apierr.New(v1.Error_FAILED_PRECONDITION,
			"the snapshot store %s no longer says that it is this log's; is it mounted?", s.storage.blobs)
	case owner.LogID != s.store.Head().LogID:
		return foreignStore(s.storage.blobs, owner, s.store.Head())
	}
	return nil
}

func foreignStore(store blob.Store, owner events.Owner, head events.Head) error {
	return fmt.Errorf("the snapshot store %s %w: %s, and this server's is %s", store, events.ErrForeignStore, owner.LogID, head.LogID)
}

func unownedStore(store blob.Store) error {
	return fmt.Errorf("the snapshot store %s does not say that it is this log's; is it the right one, and mounted? "+
		"If its contents were moved there by hand, or are lost, start once with --adopt-store", store)
}

// checkUnused returns nil if a store without an owner may be taken: it is empty, and the log has no events yet.
func checkUnused(ctx context.Context, store blob.Store, head events.Head) error {
	folders, err := store.Folders(ctx, "")
	if err != nil {
		return err
	}
	if owner, err := events.ReadOwner(ctx, store); err != nil || owner.LogID == head.LogID {
		return err // another server of the cluster was quicker
	}
	switch {
	case head.Position > 0:
		return unownedStore(store)
	case slices.ContainsFunc(folders, func(name string) bool { return !blob.Reserved(name) }):
		return fmt.Errorf("the snapshot store %s is not empty, and the server erases what its log does not name; "+
			"give it a directory or a prefix of its own", store)
	}
	return nil
}
