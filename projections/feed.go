package projections

import (
	"slices"
	"sync"

	"github.com/roost/roost/events"
)

// feed tells this process of each commit that the views have stored.
type feed struct {
	mu        sync.Mutex
	head      events.Head
	tail      tail
	advanced  chan struct{} // made when someone waits
	moved     chan struct{} // likewise, and closed by commits without events too
	listeners []*func(Applied)
}

// Head is where in the log the views stand.
func (s *Store) Head() events.Head {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	return s.feed.head
}

// Passed returns a channel that closes once the views are beyond a position.
func (s *Store) Passed(position uint64) <-chan struct{} {
	f := &s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.head.Position > position {
		already := make(chan struct{})
		close(already)
		return already
	}
	// Someone ahead of the views is woken early, and asks again.
	if f.advanced == nil {
		f.advanced = make(chan struct{})
	}
	return f.advanced
}

func (f *feed) watch() (events.Head, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.moved == nil {
		f.moved = make(chan struct{})
	}
	return f.head, f.moved
}

func (f *feed) end() (head uint64, _ tail) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.head.Position, f.tail
}

func (f *feed) dropTail() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tail = tail{}
}

// Listen calls listener with each event from now on, in order, once a read would
// see it. It runs in the writer, so it must be quick and must not wait for a command.
func (s *Store) Listen(listener func(Applied)) (stop func()) {
	f := &s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(slices.Clone(f.listeners), &listener)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.listeners = slices.DeleteFunc(slices.Clone(f.listeners), func(l *func(Applied)) bool { return l == &listener })
	}
}

func (f *feed) publish(head events.Head, applied []Applied, changes []byte) {
	f.mu.Lock()
	f.head = head
	f.tail.add(applied, changes)
	if f.advanced != nil && len(applied) > 0 {
		close(f.advanced)
		f.advanced = nil
	}
	if f.moved != nil {
		close(f.moved)
		f.moved = nil
	}
	listeners := f.listeners
	f.mu.Unlock()
	for _, event := range applied {
		for _, listener := range listeners {
			(*listener)(event)
		}
	}
}
