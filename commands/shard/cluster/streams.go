package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/roost/roost/proto/sys/waits"
)

// WatchLogCopy returns an error if this server's copy of the log has stopped growing, which NATS lets happen after
// a failed write. The views could go on from the leader's broadcasts, and that would hide that a copy is missing.
// It returns nil once ctx ends.
func (m *Member) WatchLogCopy(ctx context.Context) error {
	var (
		end uint64
		// stuck counts checks and not clock time, so that a process which was paused is not taken for a copy that is stuck.
		stuck time.Duration
	)
	interval, limit := m.config.ElectionTimeout, m.config.LogRetryBudget
	for waits.Sleep(ctx, interval) == nil {
		before := end
		end = m.config.Streams.LogEnd()
		stuck += interval
		if end != before || m.config.Log.ReplicaLag() == 0 || m.roster.currentLeader() == nil {
			stuck = 0
		}
		if stuck > limit {
			return fmt.Errorf("this server's copy of the log has stood at commit %d for %s while the cluster went on; "+
				"see to its disk and start it again, or if that does not help, with an empty --data-dir", end, limit)
		}
	}
	return nil
}

// watchStreams keeps m.lagging up to date, until ctx ends.
//
// One check says little: a copy under load is current only now and then, and one whose stream has no leader seems
// current until it has one. So a copy keeps up if it was current within the last two election timeouts,
// at a moment when this server had been hearing a leader for at least one.
func (m *Member) watchStreams(ctx context.Context) {
	timeout := m.config.ElectionTimeout
	lastCurrent, connectedSince := map[string]time.Time{}, time.Now()
	for lastCheck := connectedSince; waits.Sleep(ctx, timeout/50) == nil; lastCheck = time.Now() {
		now := time.Now()
		if now.Sub(lastCheck) > timeout || m.roster.currentLeader() == nil {
			connectedSince = now
		}
		var lagging []string
		for stream, current := range m.config.Streams.Current() {
			if current {
				lastCurrent[stream] = now
			}
			if at := lastCurrent[stream]; at.Before(connectedSince.Add(timeout)) || now.Sub(at) > 2*timeout {
				lagging = append(lagging, stream)
			}
		}
		m.lagging.Store(&lagging)
	}
}

// inSync reports whether every stream's copy keeps up, so that the cluster could do without any one other server.
func (m *Member) inSync() bool {
	lagging := m.lagging.Load()
	return lagging != nil && len(*lagging) == 0
}

func (m *Member) laggingStreams() []string {
	if lagging := m.lagging.Load(); lagging != nil {
		return *lagging
	}
	return nil
}
