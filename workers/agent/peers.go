package agent

import (
	"sync"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// peers wakes the programs that wait for an executable's port when that changes.
type peers struct {
	lookUp func(kinds.Ref) (*v1.Executable, error)

	mu      sync.Mutex
	watches map[kinds.Ref]map[*peerWatch]bool
}

// peerWatch is the executables that one program has asked for.
type peerWatch struct {
	peers  *peers
	tenant string
	wake   chan struct{}
	// Guarded by peers.mu.
	refs   []kinds.Ref
	closed bool
}

func (p *peers) watch(tenant string, wake chan struct{}) *peerWatch {
	return &peerWatch{peers: p, tenant: tenant, wake: wake}
}

func (p *peers) changed(ref kinds.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for watch := range p.watches[ref] {
		nudge(watch.wake)
	}
}

func (p *peers) changedAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, watches := range p.watches {
		for watch := range watches {
			nudge(watch.wake)
		}
	}
}

// find watches before it reads, so that no change falls between the two.
func (w *peerWatch) find(name string) (*v1.Executable, error) {
	p, ref := w.peers, kinds.Executable.Ref(w.tenant, name)
	p.mu.Lock()
	if !w.closed && !p.watches[ref][w] {
		if p.watches[ref] == nil {
			p.watches[ref] = map[*peerWatch]bool{}
		}
		p.watches[ref][w], w.refs = true, append(w.refs, ref)
	}
	p.mu.Unlock()
	return p.lookUp(ref)
}

// close ends the waking. Find still reads.
func (w *peerWatch) close() {
	p := w.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ref := range w.refs {
		if delete(p.watches[ref], w); len(p.watches[ref]) == 0 {
			delete(p.watches, ref)
		}
	}
	w.refs, w.closed = nil, true
}

func nudge(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
