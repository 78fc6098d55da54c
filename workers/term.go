package workers

import (
	"context"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/workers/control"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/protocol/report"
)

// Confirm returns nil if this server was still the writer at some moment after the call.
type Confirm func(context.Context) error

// Term is what only the writer's server runs: the controllers, and the workers' connections.
// A server may have many terms, one after another.
type Term struct {
	*Set
	system      commands.Sender
	fleet       *fleet.Fleet
	links       *http.ServeMux
	stop        func()
	controllers errgroup.Group
}

// Lead begins a term, which takes up whatever the last one left unfinished. It lasts until End or Stop.
func (s *Set) Lead(confirm Confirm) *Term {
	config, epoch := s.config, s.config.Store.Head().Epoch
	system := config.Writer.As("system").InEpoch(epoch)
	running, stopAll := context.WithCancel(s.running)
	waking, stopWaking := context.WithCancel(s.waking)
	env := control.Env{Store: config.Store, Sender: system, Logger: config.Logger.Named("control")}
	t := &Term{Set: s, system: system, links: http.NewServeMux(), stop: func() { stopWaking(); stopAll() }}
	t.fleet = fleet.New(fleet.Config{
		Lease: config.Lease, TransferTimeout: config.Host.Timeouts.Snapshot, LogID: func() string { return config.Store.Head().LogID },
		Views: config.Store, Service: s.service, Directory: s.directory, Confirm: confirm, Logger: config.Logger.Named("fleet"),
		System: system, As: func(worker string) report.Sender { return config.Writer.AsWorker(worker).InEpoch(epoch) },
	})
	t.fleet.Mount(t.links)
	s.term.Store(t)
	t.control(func() error { return t.fleet.Run(running) })
	controllers := env.Controllers(control.Config{
		Tenants: t.tenants(env), Service: s.service, Ingress: s.directory.Ingress, Images: config.Host.Launch.Images,
		SweepInterval: config.SweepInterval, UsageInterval: config.UsageInterval,
	})
	for _, controller := range controllers {
		ctx := running
		if controller.StopsFirst {
			ctx = waking
		}
		t.control(func() error { return controller.Run(ctx) })
	}
	return t
}

// RunPools keeps the pools and runs their jobs, at most maxJobs at once, until ctx ends.
// It must end before the term, whose end would look to it like so many failures.
func (t *Term) RunPools(ctx context.Context, maxJobs int) error {
	pools := control.Pools{
		Env:    control.Env{Store: t.config.Store, Sender: t.system, Logger: t.config.Logger.Named("pools")},
		Caller: t.system, Tail: t.gateway.Tail, MaxJobs: maxJobs,
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, controller := range pools.Controllers() {
		running.Go(func() error { return controller.Run(ctx) })
	}
	return running.Wait()
}

// End returns once the controllers have stopped. It is safe to repeat.
func (t *Term) End() {
	t.term.CompareAndSwap(t, nil)
	t.stop()
	_ = t.controllers.Wait() // they report to Fail
}

func (t *Term) control(run func() error) { t.controllers.Go(t.orFail(run)) }
