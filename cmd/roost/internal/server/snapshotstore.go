package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/s3"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/blob"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// StoreSettings say where the snapshot store is.
type StoreSettings struct {
	place   datadir.Store
	timeout time.Duration
	adopt   bool
}

// Bind adds the flags that every command on a data directory has.
func (s *StoreSettings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.place.Location, "snapshot-store", "", "a directory, or s3://bucket/prefix, for snapshots and the log's archive (default: in the data directory)")
	flags.StringVar(&s.place.Endpoint, "s3-endpoint", "", "the S3 server's URL (default: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or Amazon's)")
	flags.StringVar(&s.place.Region, "s3-region", "", "the bucket's region (default: AWS_REGION, or what the server says)")
	flags.BoolVar(&s.place.UseRole, "s3-use-role", false, "take credentials from the machine's or the container's metadata service")
	flags.DurationVar(&s.timeout, "s3-timeout", 30*time.Second, "how long the S3 server may be silent")
}

func (s *StoreSettings) bindForServing(flags *pflag.FlagSet) {
	s.Bind(flags)
	flags.BoolVar(&s.adopt, "adopt-store", false, "take a snapshot store that does not say whose it is: one that was moved by hand, or lost")
}

// Shared reports whether --snapshot-store is set, without which no other server can reach the store.
func (s StoreSettings) Shared() bool { return s.place.Location != "" }

func (s StoreSettings) inBucket() bool { return strings.HasPrefix(s.place.Location, s3.Scheme) }

// Check returns every fault of the flags.
func (s *StoreSettings) Check() error {
	var faults flagFaults
	s.check(&faults)
	return errors.Join(faults...)
}

func (s *StoreSettings) check(faults *flagFaults) {
	var err error
	switch place := &s.place; {
	case s.inBucket():
		_, _, err = s3.ParseLocation(place.Location)
		config := s.bucketConfig().Resolved()
		place.Location, place.Endpoint, place.Region = strings.TrimRight(place.Location, "/"), config.Endpoint, config.Region
		_, unusable := s3.ParseEndpoint(place.Endpoint)
		faults.add("s3-endpoint", unusable)
	case strings.Contains(place.Location, ":/"):
		err = errors.New("must be a directory or s3://bucket/prefix; --s3-endpoint names the server")
	case *place != datadir.Store{Location: place.Location}:
		err = errors.New("must be s3://bucket/prefix, since an --s3-* flag is set")
	case s.Shared():
		place.Location, err = filepath.Abs(place.Location)
	}
	faults.add("snapshot-store", err)
}

// private returns the paths that no sandbox may see.
func (s StoreSettings) private() []string {
	switch {
	case s.inBucket():
		return s3.CredentialFiles()
	case s.Shared():
		return []string{s.place.Location}
	}
	return nil
}

func (s StoreSettings) bucketConfig() s3.Config {
	return s3.Config{Location: s.place.Location, Endpoint: s.place.Endpoint, Region: s.place.Region, UseRole: s.place.UseRole, Timeout: s.timeout}
}

// open waits for no bucket that the data directory has used before: an outage must not keep a server down.
func (s StoreSettings) open(ctx context.Context, dir datadir.Dir, logger *zap.Logger) (blob.Store, error) {
	if !s.inBucket() {
		return blob.Dir(cmp.Or(s.place.Location, dir.Snapshots())), nil
	}
	store, err := s3.New(s.bucketConfig())
	if err != nil {
		return nil, fmt.Errorf("the snapshot store %s cannot be used: %w", s.place.Location, err)
	}
	if !s.place.UseRole {
		for _, name := range s3.SecretVariables() {
			_ = os.Unsetenv(name) // so that no program inherits it; only Windows can fail
		}
	}
	if err = store.Probe(ctx); s.excused(dir, err) {
		logger.Warn("starting without the snapshot store", zap.Error(err))
		return store, nil
	}
	return store, err
}

func (s StoreSettings) excused(dir datadir.Dir, err error) bool {
	last, _ := dir.Store() // then it is not this one
	return apierr.Code(err) == v1.Error_UNAVAILABLE && last == s.place
}

// openStore refuses a store that a restore has not finished with.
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
	if settings.Store.excused(settings.DataDir, err) {
		return store, nil
	}
	if err == nil && settings.Cluster.On() {
		err = checkMembersStore(settings, store, owner)
	}
	return store, err
}

// checkMembersStore comes before NATS starts, which might elect the server.
func checkMembersStore(settings Settings, store blob.Store, owner events.Owner) error {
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
	err := s.claimStore(ctx)
	s.storeBound = err == nil
	return err
}

func (s *server) claimStore(ctx context.Context) error {
	settings, dir, store, head := s.settings.Store, s.settings.DataDir, s.storage.blobs, s.store.Head()
	owner, err := events.ReadOwner(ctx, store)
	switch {
	case settings.excused(dir, err):
		return nil
	case err != nil:
		return err
	case owner.LogID != "" && owner.LogID != head.LogID:
		return foreignStore(store, owner, head)
	case owner.LogID == "" && settings.Shared() && !settings.adopt:
		err = checkUnused(ctx, store, head)
	}
	// The store in the data directory needs no record, being there.
	if err == nil && (owner.Begins > 0 || owner.LogID == "" && settings.Shared()) {
		err = events.Owner{LogID: head.LogID}.Write(ctx, store)
	}
	if err != nil {
		return err
	}
	return dir.RememberStore(settings.place)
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
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the snapshot store %s no longer says that it is this log's; is it mounted?", s.storage.blobs)
	case owner.LogID != s.store.Head().LogID:
		return foreignStore(s.storage.blobs, owner, s.store.Head())
	}
	return nil
}

func foreignStore(store blob.Store, owner events.Owner, head events.Head) error {
	return fmt.Errorf("the snapshot store %s %w: %s, and this server's is %s", store, events.ErrForeignStore, owner.LogID, head.LogID)
}

func unownedStore(store blob.Store) error {
	return fmt.Errorf("the snapshot store %s does not say that it is this log's; is it the right one, and mounted? If its contents were moved there by hand, or are lost, start once with --adopt-store", store)
}

// checkUnused lets a new log take a store that has no owner.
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
		return fmt.Errorf("the snapshot store %s is not empty, and the server erases what its log does not name; give it a directory or a prefix of its own", store)
	}
	return nil
}

// catchUp returns once the views hold every commit that the log had when it was called.
func (s *server) catchUp(ctx context.Context) error {
	if s.store.Shared() {
		return s.store.Current(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings.LogTimeout)
	defer cancel()
	end, err := s.storage.log.End(ctx)
	if err != nil {
		return err
	}
	return s.store.Await(ctx, func(head events.Head) bool { return head.Sequence >= end })
}
