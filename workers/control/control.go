// Package control holds the controllers. They run on the server that is the writer.
//
// Each is woken by a change, reads the current views, acts, and reports by command. Unfinished
// work is indexed in the views, so a restart takes it up again. Controllers lists them all.
// Most are built on one of three loops: reconcileEach, runPasses and timerLoop.
package control

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/image"
)

// Env is what every controller works with.
type Env struct {
	Store  *projections.Store
	Sender report.Sender
	Logger *zap.Logger
}

// Config is what the controllers of a leader term work with.
type Config struct {
	Tenants Tenants
	// Service reaches the snapshot store, the keys and the kept logs.
	Service *fleet.Service
	Ingress ingress.Lookup
	Images  image.Sources
	// SweepInterval is how often the stores are searched for what the log does not name.
	SweepInterval time.Duration
	// UsageInterval is how often tenants' usage is logged.
	UsageInterval time.Duration
}

// Controller is one row of the table of controllers.
type Controller struct {
	// Run returns nil once its context has ended. An error means that the server cannot go on.
	Run func(context.Context) error
	// StopsFirst is set if it may start programs. A shutdown ends those before it suspends the actors.
	StopsFirst bool
}

// Controllers returns the controllers of a leader term. Those of pools are apart, in Pools.Controllers.
func (e Env) Controllers(c Config) []Controller {
	return []Controller{
		// Actors.
		{Run: func(ctx context.Context) error { return e.RunPlacer(ctx, c.Ingress) }, StopsFirst: true},
		{Run: e.RunActorTimers, StopsFirst: true},
		{Run: e.RunRollouts, StopsFirst: true},
		{Run: func(ctx context.Context) error { return e.RunTemplates(ctx, c.Images, c.Service) }, StopsFirst: true},

		// Executables.
		{Run: e.RunExecutablePlacer, StopsFirst: true},
		{Run: e.RunExecutableTimers, StopsFirst: true},
		{Run: e.RunReplicaSets, StopsFirst: true},

		// Workers and applications.
		{Run: e.RunEvacuator},
		{Run: e.RunApplications},

		// Stored bytes.
		{Run: e.RunBundleTimers},
		{Run: func(ctx context.Context) error { return e.RunCollector(ctx, c.Service) }},
		{Run: func(ctx context.Context) error { return e.RunSweeper(ctx, c.Service, c.SweepInterval) }},
		{Run: func(ctx context.Context) error { return e.RunLogEraser(ctx, c.Service, c.SweepInterval) }},
		{Run: func(ctx context.Context) error { return e.RunKeyEraser(ctx, c.Service, c.SweepInterval) }},

		// Tenants and their tokens.
		{Run: c.Tenants.RunOperations},
		{Run: c.Tenants.RunHostedTenants},
		{Run: c.Tenants.RunPauses},
		{Run: func(ctx context.Context) error { return e.RunTenantMeter(ctx, c.UsageInterval) }},
		{Run: e.RunTokens},
	}
}

// Controllers returns the controllers of pools. They must end before the term does, or they would report
// the commands that it then refuses as failed jobs.
func (p Pools) Controllers() []Controller {
	return []Controller{{Run: p.RunReconciler}, {Run: p.RunJobScheduler}, {Run: p.RunJobs}}
}

// maxSteps bounds what one controller does at once.
const maxSteps = 64

// afterError spaces a controller's attempts. It retries for as long as it runs.
var afterError = retry.Backoff{First: 100 * time.Millisecond, Max: 30 * time.Second}

// signal wakes a loop without blocking. The channel has room for one value, so wakes coalesce.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// unlessGone ignores the error of a command whose object has been deleted meanwhile.
func unlessGone(err error) error {
	if apierr.Code(err) == v1.Error_NOT_FOUND {
		return nil
	}
	return err
}
