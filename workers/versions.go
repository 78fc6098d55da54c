package workers

import (
	"github.com/roost/roost/workers/keys"
	"github.com/roost/roost/workers/protocol"
	programlogs "github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/snapshots"
)

// The versions of what this build's workers store and speak.
const (
	SnapshotVersion = snapshots.FormatVersion
	SecretVersion   = keys.FormatVersion
	LogVersion      = programlogs.FormatVersion
	ProtocolVersion = protocol.Version
)
