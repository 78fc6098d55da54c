package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// A prestart is a template's program that was started before there was an actor for it, and then written
// to disk. One new actor gets it, so it skips start-up and still shares no memory. It must be a start that
// the actor could have made itself: a program that asks who it is, or reaches outside, gets none.
const (
	// prestartQuiet is how long no actor must have been starting before a prestart takes a core.
	prestartQuiet    = 250 * time.Millisecond
	prestartLifetime = 5 * time.Minute
	maxPrestartBytes = 1 << 30
	// maxUnsuited bounds the templates that are remembered as getting none.
	maxUnsuited = 1024
)

var errContact = errors.New("the program asked for its identity, or tried to reach outside, while it started")

// recipe is all that a program is started from before there is an actor.
type recipe struct {
	template *v1.Template
	limits   *v1.Limits
	code     *v1.Snapshot
	pull     *v1.ImagePull
}

type prestart struct {
	templateUID string
	limits      *v1.Limits
	folder      folder
	// mounts is the version of the worker's files that it started with. It is set with ready.
	mounts string
	ready  bool
	// end is called when it has been taken or is no longer wanted.
	end context.CancelFunc
}

// prestarts keeps one for the next actor like each recent new one, as many in all as there are spare sandboxes.
type prestarts struct {
	agent *Agent
	dir   string
	// turn is held while one is made, so that they take one core and one program's memory at most.
	turn chan struct{}

	mu       sync.Mutex
	all      []*prestart
	unsuited map[string]bool // by template uid
	// starting counts the actors that are, and lastStart is when the last of them ended.
	starting  int
	lastStart time.Time
}

func newPrestarts(a *Agent) *prestarts {
	p := &prestarts{agent: a, dir: filepath.Join(a.config.Dir, "prestarts"), turn: make(chan struct{}, 1), unsuited: map[string]bool{}}
	if err := launch.RemoveSandboxes(p.dir); err != nil {
		a.config.Logger.Warn("a prestart of an earlier worker is left", zap.Error(err))
	}
	return p
}

// firstStart is that of an actor with no state. It takes a prestart if there is one, and has another made.
func (s starter) firstStart(ctx context.Context) (*v1.ActorStarted, error) {
	if !s.mayPrestart() {
		return s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
	}
	pool := s.agent.prestarts
	started, err := s.fromPrestart(ctx)
	if err != nil && ctx.Err() == nil {
		s.kill()
		s.logger.Warn("a prestart is of no use, so the program starts afresh", zap.Error(err))
	}
	if started == nil {
		started, err = s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
	}
	if err == nil && s.program.run.Sandboxed() {
		pool.add(recipe{s.template, s.actor.GetStatus().GetLimits(), s.brief.GetBundle(), s.brief.GetConfidences().GetImagePull()})
	}
	return started, err
}

// mayPrestart reports whether the program starts alike for all actors, with nothing secret.
func (s starter) mayPrestart() bool {
	spec, given := s.template.GetSpec(), s.brief.GetConfidences()
	return spec.GetExecutable().NeedsSandbox() && spec.WhyStartsDiffer() == "" && spec.GetExecutable().GetTerminal() == nil &&
		len(s.brief.GetEnv())+len(given.GetSecrets())+len(given.GetSettings()) == 0 && !s.actor.GetStatus().GetRestarting()
}

// fromPrestart returns nil if there is none, or if it has failed.
func (s starter) fromPrestart(ctx context.Context) (*v1.ActorStarted, error) {
	// Its output becomes the beginning of the actor's logs.
	if logs.SizeOf(s.brief.GetLogs())+s.agent.launcher.Logs(string(s.folder)).Size() > 0 {
		return nil, nil
	}
	taken := s.agent.prestarts.take(s.template, s.actor.GetStatus().GetLimits())
	if taken == nil {
		return nil, nil
	}
	defer taken.end()
	printed := s.agent.launcher.Logs(string(taken.folder)).Excerpt()
	started, err := s.renewFolder(v1.ActorStarted_PRESTARTED, printed, func(dir string) error {
		return errors.Join(os.Remove(dir), os.Rename(taken.folder.data(), dir), os.Rename(string(taken.folder.checkpoint()), string(s.folder.checkpoint())))
	})
	s.kept.size = 0 // the server has none of that output
	if err = cmp.Or(err, s.folder.checkpoint().Verify()); err != nil {
		return nil, err
	}
	if err := s.run(ctx, started, true); err != nil {
		return nil, err
	}
	return started, nil
}

// yield keeps prestarts from being made until the function that it returns is called.
func (p *prestarts) yield() (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.starting++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.starting, p.lastStart = p.starting-1, time.Now()
	}
}

// take returns nil if none is ready. The caller must end it.
func (p *prestarts) take(template *v1.Template, limits *v1.Limits) *prestart {
	taken := p.remove(func(own *prestart) bool {
		return own.ready && own.templateUID == template.GetMetadata().GetUid() && proto.Equal(own.limits, limits)
	})
	if taken == nil {
		return nil
	}
	if now, err := mountsVersion(template); err != nil || now != taken.mounts {
		taken.end()
		return nil
	}
	return taken
}

// remove returns the first that fits, or nil.
func (p *prestarts) remove(fits func(*prestart) bool) *prestart {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.all, fits)
	if i < 0 {
		return nil
	}
	found := p.all[i]
	p.all = slices.Delete(p.all, i, i+1)
	return found
}

func (p *prestarts) dropAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, own := range p.all {
		own.end()
	}
	p.all = nil
}

// count is how many could be taken now.
func (p *prestarts) count() (ready int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, own := range p.all {
		if own.ready {
			ready++
		}
	}
	return ready
}

// add has one made, if there is room. One template gets half of the room at most.
func (p *prestarts) add(what recipe) {
	uid, most := what.template.GetMetadata().GetUid(), int(p.agent.config.Launch.Sandbox.Spares)
	p.mu.Lock()
	defer p.mu.Unlock()
	alike := slices.DeleteFunc(slices.Clone(p.all), func(own *prestart) bool { return own.templateUID != uid })
	if p.unsuited[uid] || len(p.all) >= most || 2*len(alike) >= most {
		return
	}
	wanted, end := context.WithCancel(p.agent.reporting)
	own := &prestart{templateUID: uid, limits: what.limits, folder: folder(filepath.Join(p.dir, rand.Text())), end: end}
	p.all = append(p.all, own)
	p.agent.active.Go(func() {
		defer func() { _ = disk.RemoveAll(string(own.folder)) }() // or else at the worker's next start
		ctx, cancel := context.WithTimeout(wanted, prestartLifetime)
		defer cancel()
		p.keep(ctx, own, what)
		if p.remove(func(other *prestart) bool { return other == own }) != nil {
			end()
		}
		<-wanted.Done() // whoever has taken it may still be moving its files
	})
}

// keep makes a prestart, and returns once ctx has ended or it has failed.
func (p *prestarts) keep(ctx context.Context, own *prestart, what recipe) {
	if p.awaitTurn(ctx) != nil {
		return
	}
	mounts, err := mountsVersion(what.template)
	if err == nil {
		err = p.agent.startAhead(ctx, own.folder, what)
	}
	<-p.turn
	if ctx.Err() != nil {
		return
	}
	p.mu.Lock()
	own.mounts, own.ready = mounts, err == nil
	if err != nil {
		if len(p.unsuited) >= maxUnsuited {
			clear(p.unsuited)
		}
		p.unsuited[own.templateUID] = true
	}
	p.mu.Unlock()
	if err != nil {
		p.agent.config.Logger.Info("a template's actors get no prestarts", zap.Stringer("object", kinds.RefOf(what.template)), zap.Error(err))
		return
	}
	<-ctx.Done()
}

// awaitTurn returns with p.turn held, unless ctx ends first.
func (p *prestarts) awaitTurn(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		p.mu.Lock()
		rest := prestartQuiet - time.Since(p.lastStart)
		if p.starting > 0 {
			rest = prestartQuiet
		}
		p.mu.Unlock()
		if rest <= 0 {
			return nil
		}
		if err := waits.Sleep(ctx, rest); err != nil {
			<-p.turn
			return err
		}
	}
}

// mountsVersion changes with the worker's files that a template shows its program, which may hold its code.
func mountsVersion(template *v1.Template) (string, error) {
	box := template.GetSpec().GetExecutable().GetSandbox()
	var paths []string
	if root := box.GetRootDirectory(); root != "" {
		paths = append(paths, root)
	}
	for _, mount := range box.GetMounts() {
		paths = append(paths, mount.GetHostPath())
	}
	return sandbox.VersionOf(paths)
}

// startAhead leaves a data directory, a checkpoint and logs in a new folder.
func (a *Agent) startAhead(ctx context.Context, f folder, what recipe) error {
	paths, release, err := a.fetchCode(ctx, what.code, nil)
	if err != nil {
		return err
	}
	defer release()
	nobody := &v1.Actor{Metadata: &v1.Metadata{}, Status: &v1.ActorStatus{Limits: what.limits}}
	if err := errors.Join(os.MkdirAll(f.data(), 0o700), f.writeIdentity(nobody.GetMetadata(), true)); err != nil {
		return err
	}
	identityOpened, err := sandbox.WatchOpens(f.identity())
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	order := a.orderFor(ctx, f, nobody, what.template, paths)
	defer order.Logs.Close()
	order.Confidences = &v1.Confidences{ImagePull: what.pull}
	order.OnOutbound = func() { abort(errContact) }
	order.Door = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { abort(errContact) })
	err = a.runUntilReady(ctx, f, order, what.template)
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

// runUntilReady starts a sandbox, writes it to the folder's checkpoint once it is ready, and ends it.
func (a *Agent) runUntilReady(ctx context.Context, f folder, order launch.Order, template *v1.Template) error {
	inTime, cancel := context.WithTimeout(ctx, order.StartTimeout)
	defer cancel()
	p, err := a.launch(inTime, order, template)
	if err != nil {
		return err
	}
	probes := probe.Start(probe.Config{Probes: p.probes, Target: p.run, Eager: true})
	err = p.awaitReady(inTime, probes, order.StartTimeout)
	probes.Stop()
	checkpoint := f.checkpoint()
	if err = cmp.Or(err, a.roomToSave(p.run.MemoryBytes()), os.Mkdir(string(checkpoint), 0o700)); err == nil {
		err = p.run.Checkpoint(ctx, string(checkpoint), checkpoint.Seal)
	}
	_, unended := p.run.End(hurried(), false)
	return cmp.Or(err, unended)
}
