package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/roost/roost/proto/sys/waits"
)

// WatchReplica returns an error if this server's copy of the log has stopped, as NATS has it do after
// a failed write. The server could go on from the commits that it is sent, and would hide that a copy is missing.
func (m *Member) WatchReplica(ctx context.Context) error {
	var (
		end   uint64
		still time.Duration
	)
	// Counted in looks, so that a process which was stopped is not taken for a copy that was.
	for every := m.config.ElectionTimeout; waits.Sleep(ctx, every) == nil; {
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

// watchCopies tells when every stream's copy keeps up. One look says little: a copy
// under load is current only now and then, and one without a leader seems so until it has one.
func (m *Member) watchCopies(ctx context.Context) {
	timeout := m.config.ElectionTimeout
	seenCurrent, inTouchSince := map[string]time.Time{}, time.Now()
	for last := inTouchSince; waits.Sleep(ctx, timeout/50) == nil; last = time.Now() {
		now := time.Now()
		if now.Sub(last) > timeout || m.roster.writer() == nil {
			inTouchSince = now
		}
		var behind []string
		for stream, current := range m.config.Copies() {
			if current {
				seenCurrent[stream] = now
			}
			if seen := seenCurrent[stream]; seen.Before(inTouchSince.Add(timeout)) || now.Sub(seen) > 2*timeout {
				behind = append(behind, stream)
			}
		}
		m.behind.Store(&behind)
		m.settled.Store(len(behind) == 0)
	}
}

// Behind names the streams whose copies here do not keep up.
func (m *Member) Behind() []string {
	if behind := m.behind.Load(); behind != nil {
		return *behind
	}
	return nil
}

// AwaitSettled returns once the server could stand in for another, or ctx ends.
func (m *Member) AwaitSettled(ctx context.Context) bool {
	for !m.settled.Load() {
		if waits.Sleep(ctx, electionPoll) != nil {
			return false
		}
	}
	return true
}
