package commands

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// uptime knows since when callers have been able to reach the writer without a break. Decisions need that, since
// nobody can renew a lease during an outage. A stopped process and a machine that slept count as outages too.
type uptime struct {
	// stallLimit is the longest gap between heartbeats that is no outage. With 0, only a start is one.
	stallLimit time.Duration

	mu            sync.Mutex
	reachable     bool
	since         time.Time
	lastHeartbeat time.Time
}

// MarkReachable tells the writer that callers can reach it from now on. That ends the outage with which each term begins.
func (w *Writer) MarkReachable() {
	w.uptime.mu.Lock()
	defer w.uptime.mu.Unlock()
	w.uptime.since, w.uptime.reachable = w.config.Store.Now(), true
}

func (u *uptime) beginOutage() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reachable = false
}

// noteOutage records an outage that has just ended.
func (u *uptime) noteOutage(now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.since = now
}

// heartbeatInterval is how often an idle writer must call heartbeat, so that idleness is not taken for a stall.
func (u *uptime) heartbeatInterval() time.Duration {
	if u.stallLimit == 0 {
		return time.Minute
	}
	return u.stallLimit / 4
}

// heartbeat notes that the writer runs, and returns the end of the last outage.
func (u *uptime) heartbeat(now time.Time) time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.reachable || u.stallLimit > 0 && now.Sub(u.lastHeartbeat) > u.stallLimit {
		u.since = now
	}
	u.lastHeartbeat = now
	return u.since
}

// stepClock moves log time forward to a wall clock that has stayed ahead. Nobody could use the time
// that is skipped, so it counts as an outage, and the kinds that meter time leave it out.
func (w *Writer) stepClock(ctx context.Context) error {
	from, stepped := w.config.Store.Clock().Step()
	if !stepped {
		return nil
	}
	now := w.config.Store.Now()
	w.uptime.noteOutage(now)
	w.config.Logger.Warn("the wall clock has stayed ahead, so log time steps forward to it",
		zap.Duration("by", now.Sub(from).Round(time.Second)))

	var affected []kinds.Ref
	err := w.config.Store.Read(func(s views.State) {
		for _, kind := range w.config.Registry {
			if kind.ClockStep != nil {
				affected = append(affected, kind.ClockStep.Affected(s)...)
			}
		}
	})
	if err != nil {
		return err
	}
	// There is a commit even if no object is affected, so that the step outlasts a restart.
	for {
		affected, err = w.commitClockStep(ctx, affected, from)
		if err != nil || len(affected) == 0 {
			return err
		}
	}
}

// commitClockStep makes one commit of what a step of the clock means for objects. It returns those that did not fit.
func (w *Writer) commitClockStep(ctx context.Context, affected []kinds.Ref, from time.Time) ([]kinds.Ref, error) {
	b := w.newBatch()
	defer b.txn.Discard()
	b.checkDisk = nil // or a full disk would have the skipped time metered
	for ; len(affected) > 0 && !b.full(); affected = affected[1:] {
		kind := b.registry.kind(affected[0].Kind)
		err := b.decideAsSystem(kind, affected[0], func(s views.State, stamp decision.Stamp) decision.Outcome {
			return kind.ClockStep.Decide(s, stamp, from)
		})
		if err != nil {
			return nil, err
		}
	}
	if err := b.refreshDirty(); err != nil {
		return nil, err
	}
	return affected, w.commit(ctx, b)
}
