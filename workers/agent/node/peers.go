package node

import (
	"errors"
	"sync"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/launch"
)

// Peers looks up the executables whose ports a program's spec refers to, and signals
// the program's runner when one of them changes.
type Peers struct {
	lookUp func(kinds.Ref) (*v1.Executable, error)

	mu      sync.Mutex
	watches map[kinds.Ref]map[*PeerWatch]bool
}

// NewPeers takes a function that returns an executable, or nil if there is none.
func NewPeers(lookUp func(kinds.Ref) (*v1.Executable, error)) *Peers {
	return &Peers{lookUp: lookUp, watches: map[kinds.Ref]map[*PeerWatch]bool{}}
}

// PeerWatch follows the executables that one program has asked for.
type PeerWatch struct {
	peers   *Peers
	tenant  string
	changed Signal

	// Guarded by peers.mu.
	refs   []kinds.Ref
	closed bool
}

// Watch returns a watch that follows nothing yet. The caller must close it.
func (p *Peers) Watch(tenant string, changed Signal) *PeerWatch {
	return &PeerWatch{peers: p, tenant: tenant, changed: changed}
}

// Notify signals the watches that follow an executable.
func (p *Peers) Notify(ref kinds.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for watch := range p.watches[ref] {
		watch.changed.Notify()
	}
}

// NotifyAll signals every watch, for when changes may have been missed.
func (p *Peers) NotifyAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, watches := range p.watches {
		for watch := range watches {
			watch.changed.Notify()
		}
	}
}

// Find returns an executable of the watch's tenant, or nil, and follows it from then on.
// It subscribes before it reads, so that no change falls between the two.
func (w *PeerWatch) Find(name string) (*v1.Executable, error) {
	p, ref := w.peers, kinds.Executable.Ref(w.tenant, name)
	p.mu.Lock()
	if !w.closed && !p.watches[ref][w] {
		if p.watches[ref] == nil {
			p.watches[ref] = map[*PeerWatch]bool{}
		}
		p.watches[ref][w] = true
		w.refs = append(w.refs, ref)
	}
	p.mu.Unlock()
	return p.lookUp(ref)
}

// Close ends the signals. Find still works afterwards.
func (w *PeerWatch) Close() {
	p := w.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ref := range w.refs {
		delete(p.watches[ref], w)
		if len(p.watches[ref]) == 0 {
			delete(p.watches, ref)
		}
	}
	w.refs, w.closed = nil, true
}

// AwaitsPeer reports whether an error of Launcher.Prepare only says that another executable is not ready.
func AwaitsPeer(err error) bool {
	_, notYet := errors.AsType[*launch.NotYet](err)
	return notYet
}
