package cluster

import (
	"context"
	"fmt"
	"time"
)

// WatchReplica returns an error if this server's copy of the log has stopped, as NATS has it do after
// a failed write. The server could go on from the commits that it is sent, and would hide that a copy is missing.
func (m *Member) WatchReplica(ctx context.Context) error {
	var (
		end   uint64
		still time.Duration
	)
	// Counted in looks, so that a process which was stopped is not taken for a copy that was.
	for every := m.config.ElectionTimeout; pause(ctx, every); {
		before := end
		end = m.config.LogEnd()
		if still += every; end != before || m.config.Log.ReplicaLag() == 0 || m.roster.writer() == nil {
			still = 0
		}
		if still > m.config.LogPatience {
			return fmt.Errorf("this server's copy of the log has stood at commit %d for %s while the cluster went on; "+
				"see to its disk and start it again, or if that does not help, with an empty --data-dir", end, m.config.LogPatience)
		}
	}
	return nil
}
