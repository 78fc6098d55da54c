package workers

import (
	"context"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/doctor"
	"github.com/roost/roost/workers/keys"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/snapshots"
)

// The versions of what this build's workers store and speak.
const (
	SnapshotVersion = snapshots.FormatVersion
	SecretVersion   = keys.FormatVersion
	LogVersion      = logs.FormatVersion
	ProtocolVersion = protocol.Version
)

// LinkRoot starts the paths of workers' requests.
const LinkRoot = protocol.Root

// KeyStream holds a cluster's keys.
const KeyStream = keys.StreamName

// SharedKeysConfig says how to open a cluster's keys.
type SharedKeysConfig = keys.StreamConfig

// Export returns every key in the clear, by owner, for a backup.
func (k *Keys) Export() (map[string][]byte, error) { return k.ring.Export() }

// Import adds a key from a backup.
func (k *Keys) Import(owner string, key []byte) error { return k.ring.Import(owner, key) }

// Examine tries what a worker does on this machine.
func Examine(ctx context.Context, runsc string) (*v1.Checkup, error) {
	return doctor.Examine(ctx, runsc)
}
