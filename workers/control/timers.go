package control

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/report"
)

// timerKind says how the timers of one kind fire. The timers are an index in the views, so an object
// that only waits takes no memory.
type timerKind struct {
	kind kinds.Kind
	// due returns the time of an object's earliest timer, or nil if it has none. It must cover all that the views index.
	due func(kinds.Object) *timestamppb.Timestamp
	// verb and request are the command for an object whose timer is due. Its decision clears or moves the timer.
	verb    subjects.Verb
	request func(name string) proto.Message
	// batch bounds the commands that are in flight at once.
	batch int
}

var (
	actorTimers = timerKind{
		kind: kinds.Actor, verb: subjects.Tend, batch: 4 * maxSteps,
		request: func(name string) proto.Message { return &v1.TendActorRequest{Name: name} },
		due: func(object kinds.Object) *timestamppb.Timestamp {
			actor, _ := object.(*v1.Actor)
			return actor.GetStatus().NextDue()
		},
	}
	executableTimers = timerKind{
		kind: kinds.Executable, verb: subjects.Expire, batch: maxSteps,
		request: func(name string) proto.Message { return &v1.ExpireExecutableRequest{Name: name} },
		due: func(object kinds.Object) *timestamppb.Timestamp {
			run, _ := object.(*v1.Executable)
			return v1.Earlier(run.GetStatus().GetPendingDeadline(), run.GetStatus().GetCollectTime())
		},
	}
	tokenTimers = timerKind{
		kind: kinds.Token, verb: subjects.Expire, batch: maxSteps,
		request: func(name string) proto.Message { return &v1.ExpireTokenRequest{Name: name} },
		due: func(object kinds.Object) *timestamppb.Timestamp {
			token, _ := object.(*v1.Token)
			return token.GetStatus().GetExpireTime()
		},
	}
	bundleTimers = timerKind{
		kind: kinds.Snapshot, verb: subjects.Expire, batch: maxSteps,
		request: func(name string) proto.Message { return &v1.ExpireBundleRequest{Name: name} },
		due: func(object kinds.Object) *timestamppb.Timestamp {
			bundle, _ := object.(*v1.Snapshot)
			return bundle.GetStatus().GetKeepUntil()
		},
	}
)

// RunActorTimers acts on actors' holds, wake times, times to live, snapshots and usage when they are due, until ctx ends.
func (e Env) RunActorTimers(ctx context.Context) error { return e.runTimers(ctx, actorTimers) }

// RunExecutableTimers ends the runs that have waited too long for a worker, and deletes old ones, until ctx ends.
func (e Env) RunExecutableTimers(ctx context.Context) error {
	return e.runTimers(ctx, executableTimers)
}

// RunBundleTimers releases the bundles that no template has named in time, until ctx ends.
func (e Env) RunBundleTimers(ctx context.Context) error { return e.runTimers(ctx, bundleTimers) }

// runTimers gives each kind a loop of its own, so that a backlog of one delays no other.
func (e Env) runTimers(ctx context.Context, kind timerKind) error {
	return (&timerLoop{timerKind: kind, store: e.Store, sender: e.Sender}).run(ctx, e.Logger)
}

// timerStore is the part of the store that a timerLoop uses.
type timerStore interface {
	changeFeed
	Timers(kind kinds.Kind, limit int) ([]projections.Timer, error)
}

// maxTimerWait is the longest that a timerLoop goes without reading the index.
const maxTimerWait = time.Minute

// timerLoop sends a command for each timer of one kind when it is due.
type timerLoop struct {
	timerKind
	store  timerStore
	sender report.Sender
	// planned is the log time of the next pass, in microseconds. Only an earlier timer wakes the loop,
	// which matters since every wake of an actor sets one, as a rule a later one.
	planned atomic.Int64
}

func (l *timerLoop) run(ctx context.Context, logger *zap.Logger) error {
	return runPasses(ctx, l.store, logger, l.setsEarlierTimer, l.fireDue)
}

func (l *timerLoop) setsEarlierTimer(event projections.Applied) bool {
	if event.Ref.Kind != l.kind {
		return false
	}
	due := l.due(event.Object)
	return due != nil && due.AsTime().UnixMicro() < l.planned.Load()
}

// fireDue returns the time of the earliest timer that it has read. If that was due, the next pass
// follows at once, and takes the next batch.
func (l *timerLoop) fireDue(ctx context.Context) (time.Time, error) {
	// During the pass every new timer wakes the loop, since the read may miss it.
	l.planned.Store(math.MaxInt64)
	timers, err := l.store.Timers(l.kind, l.batch)
	if err != nil {
		return time.Time{}, err
	}
	now := l.store.Clock().Now()
	var sends errgroup.Group
	for _, timer := range timers {
		if ref := timer.Ref; !timer.Due.After(now) {
			sends.Go(func() error { return unlessGone(l.sender.Send(ctx, ref.Tenant, ref.Kind, l.verb, l.request(ref.Name))) })
		}
	}
	if err := sends.Wait(); err != nil {
		return time.Time{}, err
	}
	next := now.Add(maxTimerWait)
	if len(timers) > 0 && timers[0].Due.Before(next) {
		next = timers[0].Due
	}
	l.planned.Store(next.UnixMicro())
	return next, nil
}
