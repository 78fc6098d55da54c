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

// watchCopies tells when every stream's copy keeps up. One look says little: a copy
// under load is current only now and then, and one without a leader seems so until it has one.
func (m *Member) watchCopies(ctx context.Context) {
	seenCurrent, since := map[string]time.Time{}, time.Now()
	for last := since; pause(ctx, m.config.ElectionTimeout/50); last = time.Now() {
		now, gap := time.Now(), m.config.ElectionTimeout/2
		if now.Sub(last) > m.config.ElectionTimeout || m.roster.writer() == nil {
			since = now
		}
		var behind []string
		for stream, current := range m.config.Copies() {
			if current {
				seenCurrent[stream] = now
			} else if now.Sub(seenCurrent[stream]) > gap {
				since, behind = now, append(behind, stream)
			}
		}
		m.behind.Store(&behind)
		m.settled.Store(now.Sub(since) > m.config.ElectionTimeout)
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
		if !pause(ctx, electionPoll) {
			return false
		}
	}
	return true
}
