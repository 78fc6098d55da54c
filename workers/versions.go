package workers

import (
	"github.com/roost/roost/workers/internal/keys"
	"github.com/roost/roost/workers/internal/link"
	programlogs "github.com/roost/roost/workers/internal/logs"
	"github.com/roost/roost/workers/internal/snapshots"
)

// The versions of what this build's workers store and speak.
const (
	SnapshotVersion = snapshots.FormatVersion
	SecretVersion   = keys.FormatVersion
	LogVersion      = programlogs.FormatVersion
	ProtocolVersion = link.Protocol
)
