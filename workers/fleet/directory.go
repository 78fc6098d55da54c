package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	directorySubject = "roost.peer.ingresses"
	// announceInterval is how soon a server makes up for an announcement that it has missed.
	announceInterval = 500 * time.Millisecond
)

// Directory finds the ingress of any worker. Workers join only the writer, so in a cluster that announces them to
// all servers. A directory outlasts the writer, which lets awake actors serve without one. It is safe for concurrent use.
type Directory struct {
	// peers is nil for a single server.
	peers *nats.Conn
	// embedded is nil for a server of a cluster.
	embeddedName string
	embedded     ingress.Ingress

	mu     sync.RWMutex
	remote map[string]remoteIngress
}

type remoteIngress struct {
	address *v1.PeerIngresses_Entry
	client  *ingress.Client
}

func newIngressClient(address *v1.PeerIngresses_Entry) *ingress.Client {
	return ingress.NewClient(address.GetAddress(), address.GetKey(), address.GetCertificate())
}

// OpenDirectory keeps a directory current until ctx ends. Peers is in an account that only servers reach, or nil for a single server.
func OpenDirectory(ctx context.Context, store Views, peers *nats.Conn) (*Directory, error) {
	d := &Directory{peers: peers, remote: map[string]remoteIngress{}}
	context.AfterFunc(ctx, store.Listen(d.observe))
	if peers == nil {
		return d, nil
	}
	_, err := peers.Subscribe(directorySubject, func(message *nats.Msg) {
		var announced v1.PeerIngresses
		if proto.Unmarshal(message.Data, &announced) == nil {
			d.add(announced.GetEntries())
		}
	})
	return d, err
}

// Embed adds the worker inside the server, whose ingress is called directly. It must come before any lookup, and any Fleet.
func (d *Directory) Embed(worker string, in ingress.Ingress) { d.embeddedName, d.embedded = worker, in }

func (d *Directory) isEmbedded(worker string) bool {
	return worker == d.embeddedName && d.embedded != nil
}

// Ingress returns nil for a worker that has not been announced, or that is down.
func (d *Directory) Ingress(worker string) ingress.Ingress {
	if d.isEmbedded(worker) {
		return d.embedded
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	if known, ok := d.remote[worker]; ok {
		return known.client
	}
	return nil
}

// announce tells all servers how to reach workers, and this one before it returns.
func (d *Directory) announce(addresses ...*v1.PeerIngresses_Entry) {
	d.add(addresses)
	if d.peers == nil || len(addresses) == 0 {
		return
	}
	if wire, err := proto.Marshal(&v1.PeerIngresses{Entries: addresses}); err == nil {
		_ = d.peers.Publish(directorySubject, wire) // repeat makes up for a failure
	}
}

// repeat announces the connected workers to the peers again and again, until ctx ends.
func (d *Directory) repeat(ctx context.Context, connected func() []*v1.PeerIngresses_Entry) {
	if d.peers == nil {
		return
	}
	for tick := time.Tick(announceInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			d.announce(connected()...)
		}
	}
}

// add keeps the client of a process that is known, so the requests under way outlast a new session.
func (d *Directory) add(addresses []*v1.PeerIngresses_Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, address := range addresses {
		worker := address.GetWorker()
		if !proto.Equal(d.remote[worker].address, address) {
			d.removeLocked(worker)
			d.remote[worker] = remoteIngress{address, newIngressClient(address)}
		}
	}
}

// expire drops a silent worker before its loss is logged. A server of a cluster waits for the
// log, since the silence may only mean that the worker has turned to a later writer.
func (d *Directory) expire(worker string) {
	if d.peers == nil {
		d.remove(worker)
	}
}

// observe drops a worker that is down.
func (d *Directory) observe(event projections.Applied) {
	if worker, ok := event.Object.(*v1.Worker); ok && (event.Deleted || !worker.GetStatus().GetState().Up()) {
		d.remove(event.Ref.Name)
	}
}

// remove also ends the requests that wait for the worker.
func (d *Directory) remove(worker string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removeLocked(worker)
}

func (d *Directory) removeLocked(worker string) {
	if known, ok := d.remote[worker]; ok {
		known.client.Close()
		delete(d.remote, worker)
	}
}
