package actor

import (
	"context"
	"crypto/rand"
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
	"github.com/roost/roost/workers/runtime/sandbox"
)

const (
	// prestartQuiet is how long no actor must have been starting before a prestart may take a core.
	prestartQuiet    = 250 * time.Millisecond
	prestartLifetime = 5 * time.Minute
	// maxUnsuited bounds the templates that are remembered as getting no prestarts.
	maxUnsuited = 1024
)

// prestart is an entry of the pool.
type prestart struct {
	templateUID string
	limits      *v1.Limits
	folder      folder
	// release removes its folder. It is called when the prestart has been used, or is no longer wanted.
	release context.CancelFunc

	// Guarded by the pool's mu.
	ready bool
	// mounts is the mountsVersion that it started with.
	mounts string
}

// prestartPool keeps one prestart for each actor that was recently new, in the hope of another like it.
type prestartPool struct {
	manager *Manager
	dir     string
	// turn is held while a prestart is made, so that they take one core and one program's memory at most.
	turn chan struct{}

	mu      sync.Mutex
	entries []*prestart
	// unsuited has the uids of the templates whose prestart has failed.
	unsuited map[string]bool
	// starting counts the actors that are starting, and lastStart is when the last such start ended.
	starting  int
	lastStart time.Time
}

func newPrestartPool(m *Manager) *prestartPool {
	p := &prestartPool{manager: m, dir: filepath.Join(m.node.Dir, "prestarts"), turn: make(chan struct{}, 1), unsuited: map[string]bool{}}
	if err := launch.RemoveSandboxes(p.dir); err != nil {
		m.node.Logger.Warn("a prestart of an earlier worker is left", zap.Error(err))
	}
	return p
}

// DropPrestarts removes every prestart, so that none holds anything of a deleted tenant.
func (m *Manager) DropPrestarts() {
	p := m.prestarts
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, entry := range p.entries {
		entry.release()
	}
	p.entries = nil
}

// yield gives an actor's start priority: no prestart is begun until done is called.
func (p *prestartPool) yield() (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.starting++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.starting--
		p.lastStart = time.Now()
	}
}

// take returns a prestart that is ready and up to date, or nil. The caller must release it.
func (p *prestartPool) take(template *v1.Template, limits *v1.Limits) *prestart {
	taken := p.remove(func(entry *prestart) bool {
		return entry.ready && entry.templateUID == template.GetMetadata().GetUid() && proto.Equal(entry.limits, limits)
	})
	if taken == nil {
		return nil
	}
	if mounts, err := mountsVersion(template); err != nil || mounts != taken.mounts {
		taken.release()
		return nil
	}
	return taken
}

// remove takes the first entry that matches out of the pool. It returns nil if none does.
func (p *prestartPool) remove(matches func(*prestart) bool) *prestart {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.entries, matches)
	if i < 0 {
		return nil
	}
	found := p.entries[i]
	p.entries = slices.Delete(p.entries, i, i+1)
	return found
}

func (p *prestartPool) countReady() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.countLocked(func(entry *prestart) bool { return entry.ready })
}

func (p *prestartPool) countLocked(matches func(*prestart) bool) (count int) {
	for _, entry := range p.entries {
		if matches(entry) {
			count++
		}
	}
	return count
}

// add has a prestart made in the background, if there is room. One template gets half of the room at most.
func (p *prestartPool) add(spec prestartSpec) {
	uid, room := spec.template.GetMetadata().GetUid(), p.manager.config.MaxPrestarts
	p.mu.Lock()
	defer p.mu.Unlock()
	ofTemplate := p.countLocked(func(entry *prestart) bool { return entry.templateUID == uid })
	if p.unsuited[uid] || len(p.entries) >= room || 2*ofTemplate >= room {
		return
	}
	wanted, release := context.WithCancel(p.manager.node.Reporting)
	entry := &prestart{templateUID: uid, limits: spec.limits, folder: folder(filepath.Join(p.dir, rand.Text())), release: release}
	p.entries = append(p.entries, entry)
	p.manager.running.Go(func() {
		ctx, cancel := context.WithTimeout(wanted, prestartLifetime)
		defer cancel()
		if p.fill(ctx, entry, spec) {
			<-ctx.Done()
		}
		if p.remove(func(other *prestart) bool { return other == entry }) != nil {
			release()
		}
		<-wanted.Done()                          // whoever has taken it may still be moving its files
		_ = disk.RemoveAll(string(entry.folder)) // the worker's next start tries again
	})
}

// fill makes an entry's prestart, and reports whether it is ready.
func (p *prestartPool) fill(ctx context.Context, entry *prestart, spec prestartSpec) bool {
	if p.awaitTurn(ctx) != nil {
		return false
	}
	mounts, err := mountsVersion(spec.template)
	if err == nil {
		err = p.manager.makePrestart(ctx, entry.folder, spec)
	}
	<-p.turn
	if ctx.Err() != nil {
		return false
	}
	p.mu.Lock()
	entry.mounts, entry.ready = mounts, err == nil
	if err != nil {
		if len(p.unsuited) >= maxUnsuited {
			clear(p.unsuited)
		}
		p.unsuited[entry.templateUID] = true
	}
	p.mu.Unlock()
	if err != nil {
		p.manager.node.Logger.Info("a template's actors get no prestarts", zap.Stringer("object", kinds.RefOf(spec.template)), zap.Error(err))
	}
	return err == nil
}

// awaitTurn waits until no other prestart is being made, and no actor has been starting for a while.
// It returns with p.turn held, unless ctx ends first.
func (p *prestartPool) awaitTurn(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		p.mu.Lock()
		remaining := prestartQuiet - time.Since(p.lastStart)
		if p.starting > 0 {
			remaining = prestartQuiet
		}
		p.mu.Unlock()
		if remaining <= 0 {
			return nil
		}
		if err := waits.Sleep(ctx, remaining); err != nil {
			<-p.turn
			return err
		}
	}
}

// mountsVersion changes whenever the worker's files that a template mounts do. Those may hold the program's code.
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
