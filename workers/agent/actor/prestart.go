package actor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// A prestart is a template's program that was started before there was an actor for it, and then written to disk.
// Exactly one new actor gets it, so that actor skips start-up and still shares no memory with another. It must be a start
// that the actor could have made itself, so a template whose program asks who it is, or reaches outside, gets none.

const maxPrestartBytes = 1 << 30

var errContact = errors.New("the program asked for its identity, or tried to reach outside, while it started")

// prestartSpec is all that a program is started from before there is an actor.
type prestartSpec struct {
	template *v1.Template
	limits   *v1.Limits
	code     *v1.Snapshot
	pull     *v1.ImagePull
}

// firstStart starts an actor that has no state. It uses a prestart if there is one, and has another made for the next actor.
func (s startup) firstStart(ctx context.Context) (*v1.ActorStarted, error) {
	if !s.mayPrestart() {
		return s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
	}
	started, err := s.fromPrestart(ctx)
	if err != nil && ctx.Err() == nil {
		s.kill()
		s.logger.Warn("a prestart is of no use, so the program starts afresh", zap.Error(err))
	}
	if started == nil {
		started, err = s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
	}
	if err == nil && s.program.run.Sandboxed() {
		s.manager.prestarts.add(prestartSpec{
			template: s.template,
			limits:   s.actor.GetStatus().GetLimits(),
			code:     s.launchSpec.GetBundle(),
			pull:     s.launchSpec.GetConfidences().GetImagePull(),
		})
	}
	return started, err
}

// mayPrestart reports whether the program starts alike for all actors, and with nothing secret.
func (s startup) mayPrestart() bool {
	spec, secrets := s.template.GetSpec(), s.launchSpec.GetConfidences()
	return spec.GetExecutable().NeedsSandbox() &&
		spec.WhyStartsDiffer() == "" &&
		spec.GetExecutable().GetTerminal() == nil &&
		len(s.launchSpec.GetEnv())+len(secrets.GetSecrets())+len(secrets.GetSettings()) == 0 &&
		!s.actor.GetStatus().GetRestarting()
}

// fromPrestart returns nil if there is no prestart, or if it has failed.
func (s startup) fromPrestart(ctx context.Context) (*v1.ActorStarted, error) {
	// The prestart's output becomes the beginning of the actor's logs, so those must be empty.
	if logs.SizeOf(s.launchSpec.GetLogs())+s.node.Launcher.Logs(string(s.folder)).Size() > 0 {
		return nil, nil
	}
	taken := s.manager.prestarts.take(s.template, s.actor.GetStatus().GetLimits())
	if taken == nil {
		return nil, nil
	}
	defer taken.release()
	printed := s.node.Launcher.Logs(string(taken.folder)).Excerpt()
	started, err := s.resetFolder(v1.ActorStarted_PRESTARTED, printed, func(dir string) error {
		return errors.Join(
			os.Remove(dir),
			os.Rename(taken.folder.data(), dir),
			os.Rename(string(taken.folder.checkpoint()), string(s.folder.checkpoint())))
	})
	s.logUpload.size = 0 // the server has none of that output
	if err = cmp.Or(err, s.folder.checkpoint().Verify()); err != nil {
		return nil, err
	}
	if err := s.restore(ctx, started); err != nil {
		return nil, err
	}
	return started, nil
}

// makePrestart leaves a data directory, a checkpoint and logs in a new folder.
func (m *Manager) makePrestart(ctx context.Context, f folder, spec prestartSpec) error {
	paths, release, err := m.fetchCode(ctx, spec.code, nil)
	if err != nil {
		return err
	}
	defer release()
	nobody := &v1.Actor{Metadata: &v1.Metadata{}, Status: &v1.ActorStatus{Limits: spec.limits}}
	if err := errors.Join(os.MkdirAll(f.data(), 0o700), f.writeIdentity(nobody.GetMetadata(), true)); err != nil {
		return err
	}
	identityOpened, err := sandbox.WatchOpens(f.identity())
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	options := m.launchOptions(ctx, f, nobody, spec.template, paths)
	defer options.Logs.Close()
	options.Secrets = &v1.Confidences{ImagePull: spec.pull}
	options.OnOutbound = func() { abort(errContact) }
	options.SelfAPI = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { abort(errContact) })
	err = m.checkpointWhenReady(ctx, f, options, spec.template)
	if identityOpened() {
		abort(errContact)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if used := disk.Usage(string(f)); used > maxPrestartBytes {
		return fmt.Errorf("the program takes %d MiB once it has started", used>>20)
	}
	return nil
}

// checkpointWhenReady starts a sandbox, writes it to the folder's checkpoint once it is ready, and ends it.
func (m *Manager) checkpointWhenReady(ctx context.Context, f folder, options launch.Input, template *v1.Template) error {
	startCtx, cancel := context.WithTimeout(ctx, options.StartTimeout)
	defer cancel()
	p, err := m.launchProgram(startCtx, options, template)
	if err != nil {
		return err
	}
	probes := probe.Start(probe.Config{Probes: p.probes, Target: p.run, Eager: true})
	err = p.awaitReady(startCtx, probes, options.StartTimeout)
	probes.Stop()
	checkpoint := f.checkpoint()
	if err == nil {
		err = m.makeRoom(p.run.MemoryBytes())
	}
	if err == nil {
		err = os.Mkdir(string(checkpoint), 0o700)
	}
	if err == nil {
		err = p.run.Checkpoint(ctx, string(checkpoint), checkpoint.Seal)
	}
	_, endErr := p.run.End(noWait(), false)
	return cmp.Or(err, endErr)
}
