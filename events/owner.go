package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/roost/roost/events/blob"
)

// OwnerKey is where a snapshot store has its Owner.
const OwnerKey = ArchiveFolder + "/owner.json"

// OwnerVersion is the format of an Owner that this build writes and reads.
const OwnerVersion = 1

const maxOwnerBytes = 4 << 10

// ErrForeignStore means that a snapshot store is not this log's. A server must not use it, since it erases what its log does not name.
var ErrForeignStore = errors.New("belongs to another log")

// Owner is the record in a snapshot store that says which log the store belongs to. The zero value is for a store without one.
type Owner struct {
	Format int    `json:"format"`
	LogID  string `json:"logId"`
	// Restoring is set while a restore is writing to the store.
	Restoring bool `json:"restoring,omitempty"`
	// Begins is the first sequence of a restored log's stream. It is set from the end of the restore until a server has made that stream.
	Begins uint64 `json:"begins,omitempty"`
}

// ReadOwner returns the owner of a store, or the zero value if it has none.
func ReadOwner(ctx context.Context, store blob.Store) (owner Owner, _ error) {
	text, err := blob.Read(ctx, store, OwnerKey, maxOwnerBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return Owner{}, nil
	case err != nil:
		return Owner{}, err
	case json.Unmarshal(text, &owner) != nil || owner.Format == 0 || owner.LogID == "":
		return Owner{}, fmt.Errorf("%s in the snapshot store %s is damaged; remove it, and start once with --adopt-store", OwnerKey, store)
	case owner.Format != OwnerVersion:
		return Owner{}, fmt.Errorf("the snapshot store %s has format %d, and this build reads format %d; upgrade roost",
			store, owner.Format, OwnerVersion)
	}
	return owner, nil
}

// Write records the owner in a store.
func (o Owner) Write(ctx context.Context, store blob.Store) error {
	o.Format = OwnerVersion
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return blob.Write(ctx, store, OwnerKey, append(text, '\n'))
}

// firstSequence returns the first sequence of a stream that is about to be made, or 0 for a new log.
// A new stream may continue only a restored archive. Any other archive has its stream elsewhere, or has lost its last commits with it.
func (l *Log) firstSequence(ctx context.Context) (uint64, error) {
	store := l.archive.store
	if store == nil {
		return 0, nil
	}
	owner, err := ReadOwner(ctx, store)
	if err != nil || owner.Begins > 0 {
		return owner.Begins, err
	}
	segments, err := l.archive.list(ctx)
	if errors.Is(err, syscall.ENOTDIR) {
		return 0, nil // the first write to the store reports that
	}
	if err == nil && (owner.LogID != "" || len(segments) > 0) {
		err = fmt.Errorf("the snapshot store %s %w, and this server has no log yet; "+
			"give it an empty store, or the data directory that goes with this one", store, ErrForeignStore)
	}
	return 0, err
}
