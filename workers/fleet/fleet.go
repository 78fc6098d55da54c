// Package fleet is the server's end of its workers, and runs on a server.
//
// A session tells a worker its assignments, and the Service answers its calls. The worker inside a single
// server reaches both through Embedded. All others join the Fleet of the writer's server, which keeps their
// leases, and declares the silent ones lost. The Directory finds any worker's ingress. None of that is in the log.
package fleet

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/report"
)

// Views is what sessions and leases need of a *projections.Store.
type Views interface {
	Read(func(views.State)) error
	ReadAt(func(views.State)) (position uint64, err error)
	Listen(func(projections.Applied)) (stop func())
	Passed(position uint64) <-chan struct{}
	Now() time.Time
}

// Config is what a fleet works with.
type Config struct {
	// Lease is how long a worker may run actors after it sent a heartbeat that was answered.
	Lease time.Duration
	// TransferTimeout bounds one upload or download.
	TransferTimeout time.Duration
	// LogID names the log, to which a worker's data directory belongs from its first join.
	LogID     func() string
	Views     Views
	Service   *Service
	Directory *Directory
	// System sends the server's own commands, and As those of a worker.
	System report.Sender
	As     func(worker string) report.Sender
	// Confirm returns nil if this server was still the writer at some moment after the call.
	Confirm func(context.Context) error
	Logger  *zap.Logger
}

// Fleet is the workers that hold leases during one leader term. It is safe for concurrent use.
type Fleet struct {
	config Config
	// serving ends with Run.
	serving context.Context
	stop    context.CancelFunc
	// disconnected has Run check the workers at once.
	disconnected chan struct{}
	// probe checks that a joining worker's ingress can be reached.
	probe func(context.Context, *v1.PeerIngresses_Entry) error

	mu      sync.RWMutex
	members map[string]*member
	// listeningSince is since when this server has been able to hear heartbeats.
	listeningSince time.Time
}

// member is what the server knows of a worker beyond the log.
type member struct {
	processID string
	address   *v1.PeerIngresses_Entry
	// session is nil between two connections.
	session   *session
	lastHeard time.Time
	// expired is set while the worker's loss is being logged. It cannot join then.
	expired bool
}

// New returns a fleet without members, which the caller must run.
func New(config Config) *Fleet {
	f := &Fleet{
		config: config, disconnected: make(chan struct{}, 1), probe: probeIngress,
		members: map[string]*member{}, listeningSince: time.Now(),
	}
	f.serving, f.stop = context.WithCancel(context.Background())
	context.AfterFunc(f.serving, config.Views.Listen(f.observe))
	return f
}

// Run declares silent workers lost until ctx ends, and then ends the sessions.
func (f *Fleet) Run(ctx context.Context) error {
	var repeating sync.WaitGroup
	defer repeating.Wait()
	defer f.stop()
	repeating.Go(func() { f.config.Directory.repeat(f.serving, f.addresses) })
	return f.watchLeases(ctx)
}

// addresses says how to reach the workers that are connected.
func (f *Fleet) addresses() (entries []*v1.PeerIngresses_Entry) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, m := range f.members {
		if m.session != nil {
			entries = append(entries, m.address)
		}
	}
	return entries
}

// member returns the named one, which it adds if need be. It needs f.mu.
func (f *Fleet) member(worker string) *member {
	if f.members[worker] == nil {
		f.members[worker] = &member{}
	}
	return f.members[worker]
}

// observe runs in the writer.
func (f *Fleet) observe(event projections.Applied) {
	if !mayConcernWorkers(event) {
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
