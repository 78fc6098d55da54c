package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events/blob"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// OwnerKey is where a snapshot store has its Owner.
const OwnerKey = ArchiveFolder + "/owner.json"

// OwnerVersion is the format of an Owner that this build writes and reads.
const OwnerVersion = 1

const maxOwnerBytes = 4 << 10

// ErrForeignStore means that a snapshot store is not this log's. A server erases what its log does not name.
var ErrForeignStore = errors.New("belongs to another log")

// Owner is the record in a snapshot store of whose it is. The zero value is for a store without one.
type Owner struct {
	Format int    `json:"format"`
	LogID  string `json:"logId"`
	// Restoring is set until a restore has written all.
	Restoring bool `json:"restoring,omitempty"`
	// Begins is set from then until a server has taken the log up. It is the stream's first sequence.
	Begins uint64 `json:"begins,omitempty"`
}

// ReadOwner returns a store's.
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
		return Owner{}, fmt.Errorf("the snapshot store %s has format %d, and this build reads format %d; upgrade roost", store, owner.Format, OwnerVersion)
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

// beginning returns the first sequence of a stream that is about to be made, or 0 for a new log. Only a
// restore may be gone on with: any other archive has a stream somewhere, or has lost its end with it.
func (l *Log) beginning(ctx context.Context) (uint64, error) {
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
		return 0, nil // whoever first writes to it says so
	}
	if err == nil && (owner.LogID != "" || len(segments) > 0) {
		err = fmt.Errorf("the snapshot store %s %w, and this server has no log yet; give it an empty store, or the data directory that goes with this one", store, ErrForeignStore)
	}
	return 0, err
}

// Restored seals the commit with which a new log goes on from the head of an old one.
//
// Its floor is the time in microseconds. No log counts faster than that clock, so the floor is beyond
// every position, epoch and attempt that the old log has given out since, or an earlier restore of it.
func (h Head) Restored(logID string, now time.Time) (Sealed, error) {
	if now = now.Truncate(time.Microsecond); now.Before(h.Time) {
		now = h.Time
	}
	floor := max(uint64(now.UnixMicro()), h.Position+1, h.Epoch+1)
	return Seal(h, &v1.Commit{LogId: logID, Epoch: floor, Floor: floor, Time: timestamppb.New(now)})
}
