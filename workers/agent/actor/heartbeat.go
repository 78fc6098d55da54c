package actor

import (
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// The heartbeat tells the next agent when this one died, so that an actor's awake time ends there.
// It is kept on disk, since no server knows that time if the worker is embedded in one, or both have died.

const heartbeatInterval = time.Second

// startHeartbeat reads the last heartbeat of the agent before, which is a file's modification time.
// It then keeps that time current while there are actors.
func (m *Manager) startHeartbeat() {
	path := filepath.Join(m.node.Dir, "heartbeat")
	if info, err := os.Stat(path); err == nil {
		m.lastHeartbeat = info.ModTime()
	}
	m.running.Go(func() {
		ticks := time.Tick(heartbeatInterval)
		for {
			select {
			case <-m.node.Reporting.Done():
				return
			case now := <-ticks:
				if m.Count() == 0 {
					continue
				}
				if err := os.Chtimes(path, now, now); err != nil {
					_ = os.WriteFile(path, nil, 0o600) // after a failure, awake time ends at an earlier heartbeat
				}
			}
		}
	})
}

// withDowntime adds how long the worker has been down to a report on what an earlier agent left.
// It is a duration and not a point in time, since the server's clock may differ.
func (m *Manager) withDowntime(outcome *v1.ReportActorRequest) *v1.ReportActorRequest {
	const forever = 100 * 365 * 24 * time.Hour // for an agent that died before its first heartbeat
	outcome.DownFor = durationpb.New(max(0, min(time.Since(m.lastHeartbeat), forever)))
	return outcome
}
