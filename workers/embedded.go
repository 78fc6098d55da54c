package workers

import (
	"context"
	"errors"
	"fmt"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/link"
)

// EmbeddedName is the name of the worker inside a single server.
const EmbeddedName = "local"

// embeddedWorker is the worker inside a single server. It has the same agent and link as any other, over the in-memory transport.
type embeddedWorker struct {
	transport *fleet.Embedded
	agent     *agent.Agent
	// link is nil for a worker that has never had slots. It does not register.
	link *link.Link
}

// startEmbedded returns once the worker has joined, and has adopted or ended the programs that an earlier process left.
func (s *Set) startEmbedded(ctx context.Context) error {
	config, logger := s.config, s.config.Logger.Named("worker")
	hosting, err := config.Host.agentConfig(EmbeddedName, config.WorkerDir, logger, config.Metrics)
	if err != nil {
		return err
	}
	w := &embeddedWorker{transport: &fleet.Embedded{
		WorkerService: s.service.For(EmbeddedName), Views: config.Store, Self: s.self.Serve,
		Sender: config.Writer.AsWorker(EmbeddedName), System: config.Writer.As("system"),
	}}
	hosting.Server = link.Server{Service: w.transport}
	w.agent = agent.NewAgent(hosting)
	s.embedded = w
	s.directory.Embed(EmbeddedName, w.agent)

	var known *v1.Worker
	err = config.Store.Read(func(state views.State) { known = state.Worker(EmbeddedName) })
	if err != nil || known == nil && config.Host.Slots == 0 {
		return err
	}
	registration := config.Host.registration(EmbeddedName, "", w.agent, config.Logger)
	if config.Host.Slots == 0 {
		registration.Spec.MaxExecutables = 0
	}
	w.link = link.Start(link.Config{
		Transport: w.transport, Agent: w.agent, Hello: &v1.LinkHello{Registration: registration}, Embedded: true, Logger: logger,
		Joined: func(*v1.LinkWelcome) error { return nil },
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-w.link.Done():
		return w.link.Err()
	case <-w.link.Joined():
	}
	w.agent.AwaitTakeOver()
	// The session ends early only if the views cannot be read, or far too many changes came during the join.
	go func() {
		<-w.link.Done()
		if err := w.link.Err(); err != nil {
			config.Fail(fmt.Errorf("the embedded worker's session has ended: %w", err))
		}
	}()
	return nil
}

// shutDown suspends the actors and stops the executables, for as long as ctx allows.
func (w *embeddedWorker) shutDown(ctx context.Context) error {
	if w.link == nil {
		return nil
	}
	err := w.link.Shutdown(ctx)
	if !errors.Is(err, link.ErrDrainTimeout) {
		return err
	}
	awake, err := w.transport.CountAwake()
	if err != nil {
		return err
	}
	if awake > 0 {
		return fmt.Errorf("%s not suspended in time; the data stays on the worker", kinds.Actor.Counted(awake))
	}
	return link.ErrStopTimeout
}

func (w *embeddedWorker) close() {
	if w.link != nil {
		w.link.Close()
	}
	w.agent.Close()
}
