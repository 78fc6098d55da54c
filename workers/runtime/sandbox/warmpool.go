//go:build linux

package sandbox

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/sys/waits"
)

const (
	// warmBootDelay leaves the cores to the program that has just woken.
	warmBootDelay   = 250 * time.Millisecond
	warmBootTimeout = 30 * time.Second
	// warmLifetime bounds how long a template that nobody wakes takes up a slot.
	warmLifetime = 5 * time.Minute
)

// warmPool keeps a warm sandbox for the next restore of each kind of sandbox that has started recently.
type warmPool struct {
	// ctx ends when the runtime is closed.
	ctx    context.Context
	cancel context.CancelFunc
	active sync.WaitGroup
	// booting is held during each boot, so that boots take one core at most.
	booting sync.Mutex

	mu    sync.Mutex
	slots []*slot
}

// slot holds a warm sandbox, or is reserved for one that has yet to boot.
type slot struct {
	key  warmKey
	warm *Warm
	// removed closes when the slot leaves the pool.
	removed chan struct{}
}

// TakeWarm returns a warm sandbox for a restore, or nil if none fits. The caller sets it as Spec.Warm, reads the
// program's output from its Pipes, and passes it to ReleaseWarm after Start, whatever the outcome.
func (r *Runtime) TakeWarm(spec Spec) *Warm {
	if r.settings.MaxWarm == 0 || spec.Memory == "" || !spec.DataIsCopy || !spec.fitsWarm() {
		return nil
	}
	key, err := r.warmKeyOf(spec)
	if err != nil {
		return nil
	}
	warm := r.pool.remove(func(s *slot) bool { return s.warm != nil && s.warm.key == key && !s.warm.box.hasExited() })
	if warm != nil && warm.movePipes(spec.Folder) != nil {
		r.ReleaseWarm(warm)
		return nil
	}
	return warm
}

// ReleaseWarm ends whatever of a warm sandbox no start has taken over. It takes nil.
func (r *Runtime) ReleaseWarm(warm *Warm) {
	if warm == nil {
		return
	}
	if err := warm.discard(); err != nil {
		r.settings.Logger.Warn("a warm sandbox stays until the worker's next start", zap.Error(err))
	}
}

// WarmCount is how many warm sandboxes could be taken now.
func (r *Runtime) WarmCount() (count int) {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	for _, s := range r.pool.slots {
		if s.warm != nil {
			count++
		}
	}
	return count
}

// remove takes the first slot that matches out of the pool, and returns its warm sandbox. That is nil if it has none.
func (p *warmPool) remove(matches func(*slot) bool) *Warm {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.slots, matches)
	if i < 0 {
		return nil
	}
	found := p.slots[i]
	p.slots = slices.Delete(p.slots, i, i+1)
	close(found.removed)
	return found.warm
}

// hasRoom needs p.mu. One key gets at most half of the pool's slots, rounded up.
func (p *warmPool) hasRoom(key warmKey, size int) bool {
	alike := 0
	for _, s := range p.slots {
		if s.key == key {
			alike++
		}
	}
	return len(p.slots) < size && 2*alike < size
}

// replenish has a warm sandbox booted in the background for the next restore of a spec like this one, if there is room.
func (r *Runtime) replenish(like Spec) {
	if r.settings.MaxWarm == 0 || !like.fitsWarm() {
		return
	}
	like = like.blank(like.Folder) // so that the program's secrets are not kept
	key, err := r.warmKeyOf(like)
	if err != nil {
		return
	}
	pool := &r.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.ctx.Err() != nil || !pool.hasRoom(key, int(r.settings.MaxWarm)) {
		return
	}
	own := &slot{key: key, removed: make(chan struct{})}
	pool.slots = append(pool.slots, own)
	pool.active.Go(func() {
		r.fill(own, like)
		r.ReleaseWarm(pool.remove(func(s *slot) bool { return s == own }))
	})
}

// fill boots a warm sandbox for a slot, and returns once that has been taken or is of no more use.
func (r *Runtime) fill(own *slot, like Spec) {
	pool := &r.pool
	if waits.Sleep(pool.ctx, warmBootDelay) != nil {
		return
	}
	pool.booting.Lock()
	ctx, cancel := context.WithTimeout(pool.ctx, warmBootTimeout)
	warm, err := r.newWarm(ctx, like)
	cancel()
	pool.booting.Unlock()
	if err != nil {
		if pool.ctx.Err() == nil {
			r.settings.Logger.Warn("no warm sandbox could be made, so the next wake takes longer", zap.Error(err))
		}
		return
	}
	exited := warm.box.Exited() // before it is in the slot, since a start then takes its process away
	pool.mu.Lock()
	own.warm = warm
	pool.mu.Unlock()
	select {
	case <-own.removed:
	case <-exited:
	case <-pool.ctx.Done():
	case <-time.After(warmLifetime):
	}
}

// close returns once the pool is empty.
func (p *warmPool) close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.active.Wait()
}
