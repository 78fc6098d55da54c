// Package directory lets every server of a cluster reach the workers' ingresses, although
// workers join only the writer. It outlasts the writer, so awake actors serve without one.
package directory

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
	subject = "roost.peer.ingresses"
	// repeatEvery mends what a server has missed.
	repeatEvery = 500 * time.Millisecond
)

// Directory is safe for concurrent use.
type Directory struct {
	conn *nats.Conn

	mu      sync.RWMutex
	workers map[string]listed
}

type listed struct {
	entry  *v1.PeerIngresses_Entry
	client *ingress.Client
}

// Open follows what writers announce until ctx ends. Conn is in an account that only servers reach.
func Open(ctx context.Context, conn *nats.Conn, store *projections.Store) (*Directory, error) {
	d := &Directory{conn: conn, workers: map[string]listed{}}
	context.AfterFunc(ctx, store.Listen(d.observe))
	_, err := conn.Subscribe(subject, func(message *nats.Msg) {
		var announced v1.PeerIngresses
		if proto.Unmarshal(message.Data, &announced) == nil {
			d.add(announced.GetEntries())
		}
	})
	return d, err
}

// Ingress returns nil for a worker that no writer has announced, or that is down.
func (d *Directory) Ingress(worker string) ingress.Ingress {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if known, ok := d.workers[worker]; ok {
		return known.client
	}
	return nil
}

// Announce tells all servers, and this one before it returns.
func (d *Directory) Announce(entries ...*v1.PeerIngresses_Entry) {
	d.add(entries)
	if wire, err := proto.Marshal(&v1.PeerIngresses{Entries: entries}); err == nil && len(entries) > 0 {
		_ = d.conn.Publish(subject, wire) // Repeat mends that
	}
}

// Repeat announces the connected workers again and again, until ctx ends.
func (d *Directory) Repeat(ctx context.Context, connected func() []*v1.PeerIngresses_Entry) {
	for tick := time.Tick(repeatEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			d.Announce(connected()...)
		}
	}
}

func (d *Directory) add(entries []*v1.PeerIngresses_Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, entry := range entries {
		if !proto.Equal(d.workers[entry.GetWorker()].entry, entry) {
			d.remove(entry.GetWorker())
			d.workers[entry.GetWorker()] = listed{entry, ingress.NewClient(entry.GetAddress(), entry.GetKey(), entry.GetCertificate())}
		}
	}
}

// observe ends the requests that wait for a worker which is lost.
func (d *Directory) observe(event projections.Applied) {
	if worker, ok := event.Object.(*v1.Worker); ok && (event.Deleted || !worker.GetStatus().GetState().Up()) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.remove(event.Ref.Name)
	}
}

// remove needs d.mu.
func (d *Directory) remove(worker string) {
	if known, ok := d.workers[worker]; ok {
		known.client.Close()
		delete(d.workers, worker)
	}
}
