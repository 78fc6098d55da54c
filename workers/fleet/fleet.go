// Package fleet is the server's side of the workers in other processes: their
// connections, their leases and their ingresses. None of that is in the log.
package fleet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/fleet/desk"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/report"
)

// Config is what a fleet works with.
type Config struct {
	// Lease is how long a worker may run actors after it sent a heartbeat that was answered.
	Lease time.Duration
	// TransferTimeout bounds one upload or download.
	TransferTimeout time.Duration
	// Embedded is the name of the server's own worker.
	Embedded string
	Store    *projections.Store
	Desk     *desk.Desk
	// System sends the server's own commands, and As those of a worker.
	System report.Sender
	As     func(worker string) report.Sender
	// Confirm returns nil if no other server had become the writer at some moment after the call.
	Confirm func(context.Context) error
	// Announce, if set, is told how to reach each worker that joins.
	Announce func(...*v1.PeerIngresses_Entry)
	Logger   *zap.Logger
}

// Fleet is safe for concurrent use.
type Fleet struct {
	config Config
	// serving ends with Run.
	serving context.Context
	stop    context.CancelFunc
	// hungUp has Run look at once.
	hungUp chan struct{}

	mu      sync.RWMutex
	members map[string]*member
	// awake is since when this server has been able to hear heartbeats.
	awake time.Time
}

// member is what the server knows of a worker beyond the log.
type member struct {
	processID string
	ingress   *ingress.Client
	// session is nil between two connections.
	session *session
	heard   time.Time
	// condemned is set while the worker's loss is being logged. No heartbeat may be answered then.
	condemned bool
}

// New returns a fleet without members, which the caller must run.
func New(config Config) *Fleet {
	f := &Fleet{config: config, members: map[string]*member{}, awake: time.Now(), hungUp: make(chan struct{}, 1)}
	f.serving, f.stop = context.WithCancel(context.Background())
	context.AfterFunc(f.serving, config.Store.Listen(f.observe))
	return f
}

// Ingress returns nil for a worker that has not joined this server, or is lost.
func (f *Fleet) Ingress(worker string) ingress.Ingress {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m := f.members[worker]; m != nil && m.ingress != nil {
		return m.ingress
	}
	return nil
}

// Connected says how to reach the workers that are.
func (f *Fleet) Connected() (entries []*v1.PeerIngresses_Entry) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, m := range f.members {
		if m.session != nil {
			entries = append(entries, m.session.entry)
		}
	}
	return entries
}

// Run declares silent workers lost until ctx ends, and then ends the connections.
func (f *Fleet) Run(ctx context.Context) error {
	defer f.stop()
	const looksPerLease = 10
	for last, tick := time.Now(), time.Tick(f.config.Lease/looksPerLease); ; last = time.Now() {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case <-f.hungUp:
		}
		if time.Since(last) > f.config.Lease/2 {
			f.mu.Lock()
			f.awake = time.Now() // the silence may be this server's own
			f.mu.Unlock()
		}
		var workers []*v1.Worker
		if err := f.config.Store.Read(func(s views.State) { workers = s.Workers() }); err != nil {
			return err
		}
		for _, worker := range workers {
			if worker.GetMetadata().GetName() != f.config.Embedded && worker.GetStatus().GetState().Up() {
				f.look(ctx, worker)
			}
		}
	}
}

func (f *Fleet) look(ctx context.Context, worker *v1.Worker) {
	name := worker.GetMetadata().GetName()
	if f.condemn(name) {
		f.lose(ctx, name)
		return
	}
	f.mu.RLock()
	m := f.members[name]
	// After this server's start, each has a few tries' time to come back.
	unreachable := m.session == nil && (!m.heard.IsZero() || worker.GetStatus().GetUnreachable() || time.Since(f.awake) > f.config.Lease/6)
	f.mu.RUnlock()
	if unreachable != worker.GetStatus().GetUnreachable() {
		// The next look tries again.
		_ = f.config.System.Send(ctx, "", kinds.Worker, subjects.Report, &v1.ReportWorkerRequest{Name: name, Unreachable: unreachable})
	}
}

// patience is half as long again as the lease, so that a worker has frozen its actors well before.
func (f *Fleet) patience() time.Duration { return f.config.Lease * 3 / 2 }

func (f *Fleet) condemn(worker string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.memberNamed(worker)
	if min(time.Since(m.heard), time.Since(f.awake)) < f.patience() {
		return false
	}
	m.condemned = true
	m.forget()
	return true
}

// memberNamed needs f.mu.
func (f *Fleet) memberNamed(worker string) *member {
	if f.members[worker] == nil {
		f.members[worker] = &member{}
	}
	return f.members[worker]
}

// forget needs f.mu.
func (m *member) forget() {
	if m.session != nil {
		m.session.end()
	}
	if m.ingress != nil {
		m.ingress.Close()
	}
	m.processID, m.ingress, m.session = "", nil, nil
}

func (f *Fleet) lose(ctx context.Context, worker string) {
	message := fmt.Sprint("it sent no heartbeat for ", f.patience())
	f.config.Logger.Warn("a worker is lost", zap.String("worker", worker), zap.String("cause", message))
	lost := &v1.ReportWorkerRequest{Name: worker, State: v1.Worker_LOST, Message: message, LastHeartbeatTime: f.lastHeard(worker)}
	if err := report.Deliver(ctx, f.config.System, kinds.Worker.Ref("", worker), lost); err != nil {
		return // it stays condemned, and the next look tries again
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, worker)
}

// lastHeard is nil for a worker that has not joined this server.
func (f *Fleet) lastHeard(worker string) *timestamppb.Timestamp {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m := f.members[worker]; m != nil && !m.heard.IsZero() {
		return timestamppb.New(f.config.Store.Now().Add(-time.Since(m.heard)).Truncate(time.Microsecond))
	}
	return nil
}

func (f *Fleet) observe(event projections.Applied) {
	if kind := event.Ref.Kind; kind != kinds.Actor && kind != kinds.Executable && kind != kinds.Worker && event.Type != "SnapshotExpired" && (kind != kinds.Tenant || !event.Deleted) || event.Type == "ActorCreated" {
		return
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, m := range f.members {
		if m.session != nil {
			m.session.observe(event)
		}
	}
}
