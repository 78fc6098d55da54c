package actor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/runtime/launch"
)

// boot starts a new program over the folder's data directory, and returns once it is ready.
func (s startup) boot(ctx context.Context, started *v1.ActorStarted) error {
	return s.launchUntilReady(ctx, started.GetSource(), false)
}

// restore is boot for the program in the folder's checkpoint.
func (s startup) restore(ctx context.Context, started *v1.ActorStarted) error {
	return s.launchUntilReady(ctx, started.GetSource(), true)
}

func (s startup) launchUntilReady(ctx context.Context, source v1.ActorStarted_Source, fromMemory bool) error {
	timeout := s.manager.startTimeout(s.template)
	startCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := s.launch(startCtx, source, fromMemory)
	if err != nil {
		return startError{programError("did not start: %v", err), err}
	}
	if err := s.checkDatabases(); err != nil {
		return err
	}
	// Requests come as soon as the server has logged RUNNING, and must find the activation then.
	s.activate(s.actor, true)
	// Once the start is logged this directory takes precedence over the snapshot, so a power
	// cut must not be able to tear it. It is synced while the program starts up.
	group, groupCtx := errgroup.WithContext(ctx)
	if isCopy(source) {
		group.Go(func() error { return disk.SyncTree(groupCtx, s.folder.data()) })
	}
	group.Go(func() error { return p.awaitReady(startCtx, s.activation.probes, timeout) })
	err = group.Wait()
	p.ready = err == nil
	return err
}

// checkDatabases returns errMovedDatabase if that is true of the program that has just been restored.
func (s startup) checkDatabases() error {
	if name := s.program.run.MovedDatabase(); name != "" {
		return fmt.Errorf("%w (%.200q)", errMovedDatabase, name)
	}
	return nil
}

// isCopy reports whether a start from a source has just filled the data directory, and could do so again.
func isCopy(source v1.ActorStarted_Source) bool {
	return source == v1.ActorStarted_SNAPSHOT || source == v1.ActorStarted_GOLDEN || source == v1.ActorStarted_PRESTARTED
}

// launch makes the runner's program, from the folder's checkpoint or afresh. It does not wait until that is ready.
func (s startup) launch(ctx context.Context, source v1.ActorStarted_Source, fromMemory bool) (*program, error) {
	options, checkpoint := s.launchOptions(ctx), string(s.folder.checkpoint())
	// onlyCopy is set if the memory is in no snapshot.
	onlyCopy := fromMemory && source == v1.ActorStarted_CHECKPOINT
	if err := errors.Join(s.prepareFolder(onlyCopy), s.selfAPI.addTo(&options)); err != nil {
		return nil, err
	}
	undoBeginRun, err := volumesAmong(s.node.Name, s.volumes).beginRun()
	if err != nil {
		return nil, err
	}
	// Whichever way the program starts, its data will no longer match this memory.
	err = os.Rename(checkpoint, s.folder.consumedCheckpoint())
	if err != nil && (fromMemory || !errors.Is(err, os.ErrNotExist)) {
		return nil, err
	}
	if fromMemory {
		options.Memory, options.HomeIsCopy = s.folder.consumedCheckpoint(), isCopy(source)
	}
	if onlyCopy {
		// A newer assignment must not interrupt this restore, since it needs the memory whole.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(s.node.Graceful, options.StartTimeout)
		defer cancel()
	}
	p, err := s.manager.launchProgram(ctx, options, s.template)
	if err != nil {
		if onlyCopy || fromMemory && isCopy(source) {
			err = errors.Join(err, os.Rename(s.folder.consumedCheckpoint(), checkpoint))
		}
		// A launch that was cut short may have let the program run for a moment.
		if ctx.Err() == nil {
			undoBeginRun()
		}
		return nil, err
	}
	s.folder.clear(markerKilled, markerRestoring)
	p.onlyCopy = onlyCopy
	s.setProgram(p)
	s.manager.applyLease(p)
	return p, nil
}

// prepareFolder writes the files that the program reads, and the marker that tells the next agent how far a sandbox had got.
func (s startup) prepareFolder(onlyCopy bool) error {
	sandboxed := s.template.GetSpec().GetExecutable().MaySandbox()
	err := errors.Join(
		s.folder.writeIdentity(s.actor.GetMetadata(), sandboxed),
		s.folder.writeEnv(envFiles(s.launchSpec)),
		os.RemoveAll(s.folder.consumedCheckpoint()))
	if err != nil || !sandboxed {
		return err
	}
	s.folder.clear(markerStarting, markerRestoring)
	if onlyCopy {
		return s.folder.set(markerRestoring)
	}
	return s.folder.set(markerStarting)
}

func (s startup) launchOptions(ctx context.Context) launch.Input {
	options := s.manager.launchOptions(ctx, s.folder, s.actor, s.template, s.paths)
	options.Secrets, options.NoWarmSandbox = s.launchSpec.GetConfidences(), s.noWarmSandbox
	return options
}

// launchOptions says how to run a template's program for an actor in a folder. It leaves out the secrets and the self API.
func (m *Manager) launchOptions(ctx context.Context, f folder, actor *v1.Actor, template *v1.Template, paths []launch.Path) launch.Input {
	// The actor's annotations override its template's.
	metadata := &v1.Metadata{Annotations: maps.Clone(template.GetMetadata().GetAnnotations())}
	proto.Merge(metadata, actor.GetMetadata())
	env := []*v1.EnvVar{{Name: "ROOST_TENANT", Value: metadata.GetTenant()}, {Name: "ROOST_ACTOR", Value: metadata.GetName()}}
	if traceparent := trace.From(ctx); traceparent != "" {
		env = append(env, &v1.EnvVar{Name: "TRACEPARENT", Value: traceparent})
	}
	return launch.Input{
		Spec:     template.GetSpec().GetExecutable(),
		Metadata: metadata,
		Env:      env,
		Folder:   string(f),
		Logs:     m.node.Launcher.Logs(string(f)),
		Home:     f.data(),
		Serves:   true,
		Paths: append(paths,
			launch.Path{Variable: "ROOST_DATA_DIR", Host: f.data(), Inside: sandboxes.DataDir},
			launch.Path{Variable: "ROOST_IDENTITY_DIR", Host: f.identity(), Inside: sandboxes.OwnDir, ReadOnly: true}),
		SandboxOptions: launch.SandboxOptions{
			Limits:       cmp.Or(actor.GetStatus().GetLimits(), template.GetSpec().GetResources().GetLimits()),
			ImageDigest:  template.GetStatus().GetImageDigest(),
			StartTimeout: m.startTimeout(template),
		},
	}
}

func (m *Manager) startTimeout(template *v1.Template) time.Duration {
	if timeout := template.GetSpec().GetStartTimeout(); timeout != nil {
		return timeout.AsDuration()
	}
	return m.config.Timeouts.Start
}

// launchProgram waits, for as long as ctx allows, for the ports of the executables that the spec refers to, and then launches.
func (m *Manager) launchProgram(ctx context.Context, options launch.Input, template *v1.Template) (*program, error) {
	changed := node.NewSignal()
	peers := m.node.Peers.Watch(options.Metadata.GetTenant(), changed)
	defer peers.Close()
	options.Peer = peers.Find
	run, err := m.node.Launcher.Prepare(options)
	for node.AwaitsPeer(err) {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("it was still %w", err)
		case <-changed:
			run, err = m.node.Launcher.Prepare(options)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := run.Start(ctx); err != nil {
		run.Close()
		return nil, err
	}
	m.guardDisk(run, options)
	return m.newProgram(run, options, template), nil
}
