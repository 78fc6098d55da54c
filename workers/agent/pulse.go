package agent

import (
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// pulseEvery is how closely the next agent knows when this one died.
const pulseEvery = time.Second

// startPulse reads the last heartbeat of the agent before, which is a file's time, and then keeps
// that time current while there are actors. No server has it if the worker is embedded, or both have died.
func (a *Agent) startPulse() {
	path := filepath.Join(a.config.Dir, "heartbeat")
	if info, err := os.Stat(path); err == nil {
		a.lastPulse = info.ModTime()
	}
	go func() {
		for tick := time.Tick(pulseEvery); ; {
			select {
			case <-a.reporting.Done():
				return
			case now := <-tick:
				a.mu.RLock()
				busy := len(a.tenders) > 0
				a.mu.RUnlock()
				if busy && os.Chtimes(path, now, now) != nil {
					_ = os.WriteFile(path, nil, 0o600) // or else awake time ends at an earlier heartbeat
				}
			}
		}
	}()
}

// afterDowntime adds how long the worker has been down to a report on what an earlier agent left.
// It is no point in time, since the server's clock may differ.
func (a *Agent) afterDowntime(outcome *v1.ReportActorRequest) *v1.ReportActorRequest {
	const forever = 100 * 365 * 24 * time.Hour // the agent died before its first heartbeat
	outcome.DownFor = durationpb.New(max(0, min(time.Since(a.lastPulse), forever)))
	return outcome
}
