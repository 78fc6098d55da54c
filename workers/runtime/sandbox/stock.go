//go:build linux

package sandbox

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// spareDelay leaves the cores to the program that has just woken.
	spareDelay = 250 * time.Millisecond
	// spareLifetime bounds how long a template that nobody wakes holds a place.
	spareLifetime = 5 * time.Minute
	spareTimeout  = 30 * time.Second
)

// stock keeps a spare for the next restore of a sandbox like each recent one.
type stock struct {
	open   context.Context
	shut   context.CancelFunc
	active sync.WaitGroup
	// booting is held for each, so that they take one core at most.
	booting sync.Mutex

	mu     sync.Mutex
	places []*place
}

// place has a spare, or is waiting for one.
type place struct {
	shape shape
	spare *Warm
	taken chan struct{}
}

// TakeWarm returns nil if none fits. Otherwise the spec must go to Start with it, and its Pipes as files.
// Return it afterwards, whatever came of that.
func (r *Runtime) TakeWarm(spec Spec) *Warm {
	if r.settings.Spares == 0 || spec.Memory == "" || !spec.DataIsCopy || !spec.fitsSpare() {
		return nil
	}
	wanted, err := r.shapeOf(spec)
	if err != nil {
		return nil
	}
	spare := r.stock.remove(func(p *place) bool { return p.spare != nil && p.spare.shape == wanted && !p.spare.box.hasExited() })
	if spare != nil && spare.movePipes(spec.Folder) != nil {
		r.ReleaseWarm(spare)
		return nil
	}
	return spare
}

// ReleaseWarm ends all of a spare that no sandbox has taken over.
func (r *Runtime) ReleaseWarm(spare *Warm) {
	if spare == nil {
		return
	}
	if err := spare.discard(); err != nil {
		r.settings.Logger.Warn("a spare sandbox stays until the worker's next start", zap.Error(err))
	}
}

// remove returns the spare of the first place that fits, if there is one.
func (s *stock) remove(fits func(*place) bool) *Warm {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.places, fits)
	if i < 0 {
		return nil
	}
	found := s.places[i]
	s.places = slices.Delete(s.places, i, i+1)
	close(found.taken)
	return found.spare
}

// restock has a spare made, if there is a place. One shape gets half of them at most.
func (r *Runtime) restock(like Spec) {
	if r.settings.Spares == 0 || !like.fitsSpare() {
		return
	}
	like = like.blank(like.Folder) // so that the program's secrets are not kept
	wanted, err := r.shapeOf(like)
	s, most := &r.stock, int(r.settings.Spares)
	s.mu.Lock()
	defer s.mu.Unlock()
	alike := slices.DeleteFunc(slices.Clone(s.places), func(p *place) bool { return p.shape != wanted })
	if err != nil || s.open.Err() != nil || len(s.places) >= most || 2*len(alike) >= most {
		return
	}
	own := &place{shape: wanted, taken: make(chan struct{})}
	s.places = append(s.places, own)
	s.active.Go(func() {
		r.keep(own, like)
		r.ReleaseWarm(s.remove(func(p *place) bool { return p == own }))
	})
}

// keep fills a place, and returns once its spare is taken or of no more use.
func (r *Runtime) keep(own *place, like Spec) {
	s := &r.stock
	select {
	case <-s.open.Done():
		return
	case <-time.After(spareDelay):
	}
	s.booting.Lock()
	ctx, cancel := context.WithTimeout(s.open, spareTimeout)
	spare, err := r.newSpare(ctx, like)
	cancel()
	s.booting.Unlock()
	if err != nil {
		if s.open.Err() == nil {
			r.settings.Logger.Warn("no spare sandbox could be made, so the next wake takes longer", zap.Error(err))
		}
		return
	}
	exited := spare.box.Exited()
	s.mu.Lock()
	own.spare = spare
	s.mu.Unlock()
	select {
	case <-own.taken:
	case <-exited:
	case <-s.open.Done():
	case <-time.After(spareLifetime):
	}
}

// WarmCount is how many could be taken now.
func (r *Runtime) WarmCount() (count int) {
	r.stock.mu.Lock()
	defer r.stock.mu.Unlock()
	for _, p := range r.stock.places {
		if p.spare != nil {
			count++
		}
	}
	return count
}

// Close returns once there are no spares. It gives up the control group, unless a sandbox is left.
func (r *Runtime) Close() {
	r.stock.mu.Lock()
	r.stock.shut()
	r.stock.mu.Unlock()
	r.stock.active.Wait()
	r.home.Close()
}
